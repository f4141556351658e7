import { createContext, type ReactNode, use, useEffect, useId, useRef } from "react";

import { useCommand } from "../api/queries";
import { Words } from "./Code";
import { notify } from "./Notices";

/** Set around what no longer waits for a ruling, to the refusal that a click on it gets. */
export const Settled = createContext<string | undefined>(undefined);

interface Props {
  /** Gets what was entered in the `fields`. */
  send: (form: FormData) => Promise<unknown>;
  children: ReactNode;
  /** Asked first, for what cannot be taken back. */
  question?: string;
  fields?: ReactNode;
  /** It makes work due, so it needs workers. */
  wakes?: boolean;
  primary?: boolean;
  /** It keeps its place, so that no other button slides there. */
  disabled?: boolean;
  /** Another click takes it back, so it may come under the pointer. */
  isHarmless?: boolean;
}

export function Action(props: Props) {
  const { send, children, question, fields, wakes, primary, disabled, isHarmless } = props;
  const command = useCommand(send, wakes);
  const settled = use(Settled);
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => {
    if (!settled || !dialog.current?.open) return;
    dialog.current.close();
    notify(settled);
  }, [settled]);
  function begin() {
    if (settled) notify(settled);
    else if (question) dialog.current?.showModal();
    else command.mutate(new FormData());
  }
  return (
    <>
      <button
        type="button"
        className={primary ? "primary" : undefined}
        data-rules={isHarmless || question ? undefined : true}
        disabled={disabled || command.isPending}
        onClick={begin}
      >
        {children}
      </button>
      {question && (
        <dialog ref={dialog} aria-labelledby={id}>
          <form
            method="dialog"
            className="stack"
            onSubmit={(event) => command.mutate(new FormData(event.currentTarget))}
          >
            <p id={id}>
              <Words>{question}</Words>
            </p>
            {fields}
            <div className="row end">
              <button type="button" onClick={() => dialog.current?.close()}>
                Go back
              </button>
              <button className="primary">Confirm</button>
            </div>
          </form>
        </dialog>
      )}
    </>
  );
}
