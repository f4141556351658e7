import { type ReactNode, useState } from "react";

/** Its content is loaded only once it is open. */
export function Fold(props: { title: ReactNode; isOpen?: boolean; children: ReactNode }) {
  const [isOpen, setOpen] = useState(props.isOpen);
  return (
    <details open={props.isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.title}</summary>
      {isOpen && <div className="stack close">{props.children}</div>}
    </details>
  );
}
