import { ChevronLeft, ChevronRight } from "lucide-react";

import type { Event } from "../api/client";
import { clock, count, words } from "../format";

interface Props {
  events: Event[];
  /** Undefined while it follows the run. */
  at: number | undefined;
  onMove: (at: number | undefined) => void;
}

export function Slider({ events, at, onMove }: Props) {
  const seq = at ?? events.length;
  const event = events[seq - 1]!;
  const move = (to: number) => onMove(to >= events.length ? undefined : Math.max(1, to));
  const what = [event.task, words(event.kind)].filter(Boolean).join(" ");
  return (
    <div className="slider card">
      <div className="row">
        <button className="plain" aria-label="Previous event" onClick={() => move(seq - 1)}>
          <ChevronLeft />
        </button>
        <input
          className="grow"
          type="range"
          aria-label="Replay"
          aria-valuetext={`Event ${seq}: ${what}`}
          min={1}
          max={events.length}
          value={seq}
          onChange={(change) => move(change.target.valueAsNumber)}
        />
        <button className="plain" aria-label="Next event" onClick={() => move(seq + 1)}>
          <ChevronRight />
        </button>
        <button aria-pressed={at === undefined} onClick={() => onMove(undefined)}>
          Live
        </button>
      </div>
      <p className="clamp one">
        <span className="muted">
          Event {count(seq)} of {count(events.length)} · {clock(event.at)} ·{" "}
        </span>
        <strong>{what}</strong>
        {event.note && `: ${event.note}`}
      </p>
    </div>
  );
}
