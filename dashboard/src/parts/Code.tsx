import { type ReactNode, type Ref, useMemo, useState } from "react";
import { stringify } from "yaml";

import { isJson } from "../api/json";
import { spelledOut } from "../format";
import { More } from "./Paged";

const CHARACTERS_A_PAGE = 20_000;

/** Somebody else's text, with its line breaks, and with nothing in it that hides or reorders. */
export const Words = ({ children }: { children: string }) => (
  <span className="words">{spelledOut(children)}</span>
);

interface Props {
  label: string;
  /** For what somebody approves, of which no part may be out of sight. */
  isWhole?: boolean;
  /** In characters. */
  page?: number;
  ref?: Ref<HTMLPreElement>;
}

export function Code(props: Props & { children: string }) {
  const { label, children, isWhole = false, page = CHARACTERS_A_PAGE, ref } = props;
  const [shown, setShown] = useState(isWhole ? Infinity : page);
  return (
    <>
      <pre ref={ref} tabIndex={0} role="group" aria-label={label} data-whole={isWhole}>
        {spelledOut(children.slice(0, shown))}
      </pre>
      <More left={children.length - shown} of="character" onClick={() => setShown(shown * 4)} />
    </>
  );
}

/** A JSON value, as it would stand in a plan. Text has quotes if it would read as another value. */
export const written = (value: unknown) =>
  typeof value === "string" && value && !isJson(value)
    ? value
    : stringify(value, { lineWidth: 0 }).trimEnd();

export function Value({ value, ...props }: Props & { value: unknown }) {
  const text = useMemo(() => written(value), [value]);
  return <Code {...props}>{text}</Code>;
}

/** A task or a procedure, as the fields of a plan. */
export function Definition({ fields }: { fields: Record<string, unknown> }) {
  return Object.entries(fields).map(([name, value]) => (
    <Field key={name} name={name}>
      <Value isWhole label={name} value={value} />
    </Field>
  ));
}

export function Field({ name, children }: { name: string; children: ReactNode }) {
  return (
    <dl className="field">
      <dt>{name}</dt>
      <dd>{children}</dd>
    </dl>
  );
}
