import type { ReplayedTask } from "./replay";

const SHORTEST_GAP_MS = 60_000;
const GAP_SHARE = 0.12; // of the working time

/** A time without any attempt, which is drawn shorter than it was. */
export interface Gap {
  from: number;
  to: number;
  ms: number;
}

/** Places times between 0 and 1, so that a wait overnight leaves room for the work around it. */
export function scaleOf(tasks: ReplayedTask[], start: number, end: number) {
  const spans = tasks
    .flatMap((task) => task.attempts)
    .map(({ started, ended }) => [Date.parse(started), ended ? Date.parse(ended) : end] as const)
    .sort(([a], [b]) => a - b);
  const idle: [number, number][] = [];
  let busyUntil = start;
  for (const [from, to] of [...spans, [end, end] as const]) {
    if (from - busyUntil > SHORTEST_GAP_MS) idle.push([busyUntil, from]);
    busyUntil = Math.max(busyUntil, to);
  }
  const working = idle.reduce((left, [from, to]) => left - (to - from), end - start) || 1;
  const drawn = (working * GAP_SHARE) / Math.max(1, idle.length / 4);

  function share(at: number) {
    const passed = idle.filter(([, to]) => to <= at);
    const ms = passed.reduce((sum, [from, to]) => sum - (to - from) + drawn, at - start);
    return ms / (working + idle.length * drawn);
  }
  const gaps = idle.map(([from, to]): Gap => ({ from: share(from), to: share(to), ms: to - from }));
  return { share, gaps };
}
