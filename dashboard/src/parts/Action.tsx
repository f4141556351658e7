import { type ReactNode, useId, useRef } from "react";

import { useCommand, wakeFleet } from "../api/queries";
import { Trouble } from "./Loaded";

interface Props {
  send: () => Promise<unknown>;
  children: ReactNode;
  /** Asked first, for what cannot be taken back. */
  question?: string;
  /** It makes work due, so it needs workers. */
  wakes?: boolean;
  primary?: boolean;
}

export function Action({ send, children, question, wakes, primary }: Props) {
  const command = useCommand(async () => {
    await send();
    if (wakes) await wakeFleet();
  });
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  return (
    <>
      <button
        className={primary ? "primary" : undefined}
        disabled={command.isPending}
        onClick={() => (question ? dialog.current?.showModal() : command.mutate())}
      >
        {children}
      </button>
      {question && (
        <dialog ref={dialog} aria-labelledby={id}>
          <form method="dialog" className="stack">
            <p id={id}>{question}</p>
            <div className="row end">
              <button>Go back</button>
              <button className="primary" onClick={() => command.mutate()}>
                Confirm
              </button>
            </div>
          </form>
        </dialog>
      )}
      <Trouble error={command.error} />
    </>
  );
}
