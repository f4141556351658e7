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

import type { RunSummary } from "../api/client";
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
};

export function lookOf(state: string) {
  const [tone, Icon, glyph] = LOOKS[state] ?? ["quiet", CircleDashed];
  return { tone, Icon, glyph };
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
      {words(state)}
    </span>
  );
}

type Counts = RunSummary["counts"];

export const total = (counts: Counts) => Object.values(counts).reduce((sum, n) => sum + n, 0);

export const presentStates = (counts: Counts) =>
  Object.keys(LOOKS).flatMap((state) => (counts[state] ? [[state, counts[state]] as const] : []));

export function Progress({ counts }: { counts: Counts }) {
  return (
    <div className="progress">
      <span className="bar" aria-hidden>
        {presentStates(counts).map(([state, n]) => (
          <span key={state} className={lookOf(state).tone} style={{ flexGrow: n }} />
        ))}
      </span>
      <span className="muted">
        {count(counts.verified ?? 0)} of {count(total(counts))} verified
      </span>
    </div>
  );
}
