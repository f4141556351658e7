import type { RunSummary } from "../api/client";
import { duration, moment, msBetween } from "../format";

const SHORTEST_WAIT_MS = 1000;

/** Always with its date, in the reader's time zone. */
export const Time = ({ at }: { at: string }) => (
  <time dateTime={at} title={at}>
    {moment(at)}
  </time>
);

/** Up to the run's last event. It works while any of its tasks is under way. */
export function timeTaken({ created, updated, worked_seconds }: RunSummary) {
  const whole = msBetween(created, updated);
  if (typeof worked_seconds !== "number") return [`${duration(whole)} with its waits`];
  const waited = whole - worked_seconds * 1000;
  const worked = `worked ${duration(worked_seconds * 1000)}`;
  return waited < SHORTEST_WAIT_MS ? [worked] : [worked, `waited ${duration(waited)}`];
}
