import {
  Ban,
  Check,
  CircleDashed,
  CircleHelp,
  CirclePlay,
  Clock,
  Hand,
  Hourglass,
  LifeBuoy,
  LoaderCircle,
  type LucideIcon,
  Pause,
  ScanSearch,
  SkipForward,
  Unplug,
  X,
} from "lucide-react";

import type { RunSummary, Task } from "../api/client";
import { count, words } from "../format";

type Tone = "good" | "bad" | "busy" | "warning" | "quiet";

// The states of tasks, runs and procedures, and the outcomes of attempts.
const LOOKS: Record<string, [Tone, LucideIcon, glyph?: string]> = {
  verified: ["good", Check, "✓"],
  verifying: ["busy", ScanSearch, "◎"],
  running: ["busy", LoaderCircle, "▸"],
  recovering: ["warning", LifeBuoy, "↻"],
  held: ["warning", Hand, "!"],
  uncertain: ["warning", CircleHelp, "?"],
  failed: ["bad", X, "✕"],
  excused: ["quiet", X, "✕"],
  suspended: ["quiet", Hourglass, "‖"],
  ready: ["quiet", CirclePlay, "○"],
  waiting: ["quiet", CircleDashed, "·"],
  skipped: ["quiet", SkipForward, "»"],
  cancelled: ["quiet", Ban, "–"],
  succeeded: ["good", Check],
  paused: ["warning", Pause],
  blocked: ["warning", Hand],
  interrupted: ["warning", Unplug],
  rejected: ["bad", X],
  timed_out: ["bad", Clock],
  deferred: ["quiet", Clock],
  approved: ["good", Check],
  proposed: ["warning", Hand],
  revoked: ["quiet", Ban],
  passed: ["good", Check],
  stalled: ["warning", Unplug],
  done: ["good", Check],
  begun: ["warning", CircleHelp],
  active: ["good", Clock],
};

export function lookOf(state: string) {
  const [tone, Icon, glyph] = LOOKS[state] ?? ["quiet", CircleDashed];
  return { tone, Icon, glyph };
}

export const nameOf = (state: string) => (state === "excused" ? "failed, not fatal" : words(state));

/** The failure of an optional task, a child or a withdrawn repair does not fail the run. */
export const shownState = (task: Task) =>
  task.state === "failed" && (task.excused || task.optional) ? "excused" : task.state;

export function RunStateOf({ run }: { run: Pick<RunSummary, "state" | "stalled"> }) {
  return <State state={run.stalled ? "stalled" : run.state} />;
}

export function StateIcon({ state }: { state: string }) {
  const { Icon } = lookOf(state);
  return <Icon className={state === "running" ? "spin" : undefined} />;
}

export function State({ state, amount }: { state: string; amount?: number }) {
  return (
    <span className={`state ${lookOf(state).tone}`}>
      <StateIcon state={state} />
      {amount !== undefined && `${count(amount)} `}
      {nameOf(state)}
    </span>
  );
}

type Counts = RunSummary["counts"];

export const total = (counts: Counts) => Object.values(counts).reduce((sum, n) => sum + n, 0);

type Counted = Pick<RunSummary, "counts" | "excused">;

export function presentStates({ counts, excused = 0 }: Counted) {
  const shown: Counts = { ...counts, failed: (counts.failed ?? 0) - excused, excused };
  return Object.keys(LOOKS).flatMap((state) =>
    shown[state] ? [[state, shown[state]] as const] : [],
  );
}

export function Progress({ run }: { run: Counted }) {
  const { counts } = run;
  return (
    <div className="progress">
      <span className="bar" aria-hidden>
        {presentStates(run).map(([state, n]) => (
          <span key={state} className={lookOf(state).tone} style={{ flexGrow: n }} />
        ))}
      </span>
      <span className="muted">
        {count(counts.verified ?? 0)} of {count(total(counts))} verified
      </span>
    </div>
  );
}
