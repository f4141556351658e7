import { Component, type ReactNode, Suspense } from "react";

import { Loading } from "./Loaded";

/** For what is loaded late, or is drawn from data of any shape. */
export class Fallback extends Component<{ otherwise: ReactNode; children: ReactNode }> {
  state = { hasFailed: false };

  static getDerivedStateFromError = () => ({ hasFailed: true });

  render() {
    const { otherwise, children } = this.props;
    return this.state.hasFailed ? (
      otherwise
    ) : (
      <Suspense fallback={<Loading />}>{children}</Suspense>
    );
  }
}
