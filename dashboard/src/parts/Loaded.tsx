import { LoaderCircle } from "lucide-react";
import type { ReactNode } from "react";

import { isPassing } from "../api/queries";

interface Query<T> {
  data: T | undefined;
  error: Error | null;
}

/** During an outage it goes on showing what it has, under the notice that the page gives. */
export function Loaded<T>(props: { query: Query<T>; children: (data: T) => ReactNode }) {
  const { data, error } = props.query;
  if (error && (data === undefined || !isPassing(error))) return <Trouble error={error} />;
  return data === undefined ? <Loading /> : props.children(data);
}

export function Loading() {
  return (
    <p className="empty" role="status">
      <LoaderCircle className="spin" /> Loading…
    </p>
  );
}

export function Trouble({ error }: { error: Error | null }) {
  return (
    error && (
      <p className="notice bad" role="alert">
        {error.message}
      </p>
    )
  );
}

export const Empty = ({ children }: { children: ReactNode }) => <p className="empty">{children}</p>;
