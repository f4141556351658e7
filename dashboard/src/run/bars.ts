import type { Attempt } from "../api/client";
import type { ReplayedTask } from "./replay";

/** An attempt, or the attempts of one batch. `from` and `to` are shares of the whole span. */
export interface Bar {
  tasks: string[];
  attempt: Attempt;
  row: number;
  from: number;
  to: number;
}

export interface Takeover {
  task: string;
  lost: Bar;
  next?: Bar;
}

/** Gives each worker as many rows as it had attempts at once. */
export function arrange(tasks: ReplayedTask[], share: (at?: string | null) => number) {
  const bars = new Map<string, Bar>();
  const takeovers: Takeover[] = [];
  for (const task of tasks) {
    const own = task.attempts.map((attempt) => {
      const key = [attempt.agent, attempt.started, attempt.ended, attempt.outcome].join(" ");
      const from = share(attempt.started);
      const bar = bars.get(key) ?? { tasks: [], attempt, row: 0, from, to: share(attempt.ended) };
      bar.tasks.push(task.id);
      bars.set(key, bar);
      return bar;
    });
    own.forEach((lost, index) => {
      if (lost.attempt.outcome === "interrupted" && lost.tasks[0] === task.id) {
        takeovers.push({ task: task.id, lost, next: own[index + 1] });
      }
    });
  }

  const inOrder = [...bars.values()].sort((a, b) => a.from - b.from);
  const workers = [];
  let rows = 0;
  for (const [name, own] of Map.groupBy(inOrder, (bar) => bar.attempt.agent)) {
    const busyUntil: number[] = [];
    for (const bar of own) {
      const free = busyUntil.findIndex((until) => until <= bar.from);
      const row = free < 0 ? busyUntil.length : free;
      busyUntil[row] = bar.to;
      bar.row = rows + row;
    }
    workers.push({ name, rows: busyUntil.length });
    rows += busyUntil.length;
  }
  return { bars: inOrder, workers, takeovers, rows };
}
