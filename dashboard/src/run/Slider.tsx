import { ChevronLeft, ChevronRight } from "lucide-react";
import { useState } from "react";

import type { Event } from "../api/client";
import { count, words } from "../format";
import { Time } from "../parts/Time";

interface Props {
  events: Event[];
  /** Undefined while it follows the run. */
  at: number | undefined;
  onMove: (at: number | undefined) => void;
}

export function Slider({ events, at, onMove }: Props) {
  // Its scale stands still while it is held or in the past, or each new event would move the thumb.
  const [isHeld, setHeld] = useState(false);
  const [scale, setScale] = useState(events.length);
  const end = at === undefined && !isHeld ? events.length : Math.max(scale, at ?? 0);
  if (end !== scale) setScale(end);

  const seq = at ?? events.length;
  const event = events[seq - 1]!;
  const move = (to: number, last: number) => onMove(to >= last ? undefined : Math.max(1, to));
  const what = [event.task, words(event.kind)].filter(Boolean).join(" ");
  return (
    <div className="slider card">
      <div className="row">
        <button
          className="plain"
          aria-label="Previous event"
          onClick={() => move(seq - 1, events.length)}
        >
          <ChevronLeft />
        </button>
        <input
          className="grow"
          type="range"
          aria-label="Replay"
          aria-valuetext={`Event ${seq}: ${what}`}
          min={1}
          max={end}
          value={seq}
          onChange={(change) => move(change.target.valueAsNumber, end)}
          onPointerDown={() => setHeld(true)}
          onPointerUp={() => setHeld(false)}
          onPointerCancel={() => setHeld(false)}
          onBlur={() => setHeld(false)}
        />
        <button
          className="plain"
          aria-label="Next event"
          onClick={() => move(seq + 1, events.length)}
        >
          <ChevronRight />
        </button>
        <button aria-pressed={at === undefined} onClick={() => onMove(undefined)}>
          Live
        </button>
      </div>
      <p className="clamp one">
        <span className="muted">
          Event {count(seq)} of {count(events.length)} · <Time at={event.at} /> ·{" "}
        </span>
        <strong>{what}</strong>
        {event.note && `: ${event.note}`}
      </p>
    </div>
  );
}
