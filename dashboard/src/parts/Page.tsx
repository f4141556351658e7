import type { ReactNode } from "react";

export function Page(props: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <div className="page">
      <title>{`${props.title} · AgentTrace`}</title>
      <div className="row spread">
        <h1>{props.title}</h1>
        {props.actions}
      </div>
      {props.children}
    </div>
  );
}
