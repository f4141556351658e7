// Rebuilds a run from its events, as graph/store/history/replay.py does. A test holds the two to one result.

import type { Attempt, Event, RunState, Task, TaskState } from "../api/client";
import { shownState } from "../parts/State";

export type ReplayedTask = Task & { attempts: Attempt[] };

export interface Replay {
  state: RunState;
  tasks: Map<string, ReplayedTask>;
  counts: Record<string, number>;
  excused: number;
}

// Attempts that no worker of this run has made.
const BORN_ENDED: Record<string, Attempt["outcome"]> = {
  presumed: "interrupted",
  keep: "succeeded",
  recheck: "succeeded",
};

export function replay(events: Event[]): Replay {
  const run: Replay = { state: "running", tasks: new Map(), counts: {}, excused: 0 };
  for (const event of events) {
    const task = event.task && run.tasks.get(event.task);
    if (task) {
      apply(task, event);
      for (const id of (event.detail?.needs_removed ?? []) as string[]) {
        run.tasks.get(id)!.excused = true;
      }
    } else if (event.task) {
      const added = { id: event.task, title: event.task, state: event.to, attempts: [] as unknown };
      run.tasks.set(event.task, { ...added, ...event.detail } as ReplayedTask);
    } else {
      run.state = (event.to as RunState | null) ?? run.state;
    }
  }
  for (const task of run.tasks.values()) {
    run.counts[task.state] = (run.counts[task.state] ?? 0) + 1;
    run.excused += Number(shownState(task) === "excused");
  }
  return run;
}

function apply(task: ReplayedTask, event: Event) {
  if (event.to) {
    task.state = event.to as TaskState;
    task.reason = event.note;
  }
  const isSettled =
    event.to === "verified" ||
    event.to === "skipped" ||
    (event.kind === "fail" && event.was === "verifying");
  task.stale = event.kind === "stale" || (task.stale && !isSettled);
  if (event.kind === "started" || event.kind in BORN_ENDED) {
    task.attempts.push({ number: task.attempts.length + 1, agent: event.actor, started: event.at });
  } else if (event.kind === "handed_back") {
    task.attempts.pop();
  }
  const attempt = task.attempts.at(-1);
  const outcome = event.outcome ?? BORN_ENDED[event.kind];
  if (outcome && attempt) {
    attempt.outcome = outcome;
    attempt.error = event.note;
    attempt.ended ??= event.at;
  }
  if (event.detail) {
    const change = event.detail as { needs_added?: string[]; needs_removed?: string[] };
    task.needs = task.needs
      .concat(change.needs_added ?? [])
      .filter((need) => !change.needs_removed?.includes(need));
  }
}
