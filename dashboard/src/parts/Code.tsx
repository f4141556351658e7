import type { Ref } from "react";
import { stringify } from "yaml";

import { count, spelledOut } from "../format";

interface Props {
  label: string;
  children: string;
  /** In characters. Unset for what somebody approves, which must be shown whole. */
  limit?: number;
  ref?: Ref<HTMLPreElement>;
}

export function Code({ label, children, limit = Infinity, ref }: Props) {
  const left = children.length - limit;
  return (
    <pre ref={ref} tabIndex={0} role="group" aria-label={label} data-whole={limit === Infinity}>
      {spelledOut(children.slice(0, limit))}
      {left > 0 && `\n… and ${count(left)} more characters`}
    </pre>
  );
}

/** A task or a procedure, as the fields of a plan. */
export function Definition({ fields }: { fields: Record<string, unknown> }) {
  return (
    <dl className="fields">
      {Object.entries(fields).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            <Code label={name}>{written(value)}</Code>
          </dd>
        </div>
      ))}
    </dl>
  );
}

const written = (value: unknown) =>
  typeof value === "string" ? value : stringify(value, { lineWidth: 0 }).trimEnd();
