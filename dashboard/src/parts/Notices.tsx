import { X } from "lucide-react";
import { useSyncExternalStore } from "react";

let said: string[] = [];
const listeners = new Set<() => void>();

function show(notices: string[]) {
  said = notices;
  listeners.forEach((listener) => listener());
}

export const notify = (text: string) => show([...new Set([...said, text])]);

export const clearNotices = () => show([]);

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Refusals and outages. They lie over the page, so that they move no button. */
export function Notices({ outage }: { outage: Error | null }) {
  const notices = useSyncExternalStore(subscribe, () => said);
  return (
    <div className="notices stack">
      {notices.map((text) => (
        <div key={text} className="notice bad row" role="alert">
          <span className="grow">{text}</span>
          <button
            className="plain"
            aria-label="Dismiss"
            onClick={() => show(said.filter((other) => other !== text))}
          >
            <X />
          </button>
        </div>
      ))}
      {outage && (
        <p className="notice warning" role="alert">
          {outage.message} What you see may be out of date, and catches up when it is back.
        </p>
      )}
    </div>
  );
}
