import type { Attempt, Why } from "../api/client";
import { words } from "../format";
import { Words } from "../parts/Code";
import { lookOf, StateIcon } from "../parts/State";
import { Time } from "../parts/Time";

const ENDINGS: Record<string, string> = {
  interrupted: "Crashed",
  rejected: "Sent back by a check",
  failed: "Failed",
  timed_out: "Ran out of time",
  cancelled: "Stopped",
};
const RULINGS = ["approve", "reject", "resolve", "retry", "presumed", "repair"];

/** How the attempts `from` up to before `until` ended, and what was ruled then. A wait is a step. */
export function Breaks({ why, from, until }: { why: Why; from: number; until: number }) {
  return why.attempts
    .slice(Math.max(0, from - 1), Math.max(0, until - 1))
    .filter(({ outcome }) => outcome && outcome in ENDINGS)
    .map((attempt) => <Break key={attempt.number} why={why} attempt={attempt} />);
}

function Break({ why, attempt }: { why: Why; attempt: Attempt }) {
  const { number, outcome, error, ended, excerpt } = attempt;
  const next = why.attempts[number];
  const isBetween = (at: string) =>
    Date.parse(at) >= Date.parse(ended ?? at) &&
    (!next || Date.parse(at) <= Date.parse(next.started));
  const rulings = why.decisions.filter(
    ({ kind, at, reason }) =>
      RULINGS.includes(kind) && isBetween(at) && !reason.includes(error ?? "\0"),
  );
  return (
    <div className={`notice stack close ${lookOf(outcome!).tone}`} role="note">
      <p>
        <strong>
          <StateIcon state={outcome!} /> {ENDINGS[outcome!]}
        </strong>{" "}
        in attempt {number}
        {ended && (
          <>
            {" at "}
            <Time at={ended} />
          </>
        )}
        {error && <Words>{`: ${error}`}</Words>}
      </p>
      {outcome === "rejected" && excerpt && !excerpt.includes("Traceback") && (
        <code className="clamp">{excerpt}</code>
      )}
      {rulings.map(({ id, kind, actor, reason }) => (
        <p key={id}>
          <span className="tag">{words(kind)}</span> {actor}: <Words>{reason}</Words>
        </p>
      ))}
      {next && (
        <p>
          Attempt {next.number} went on with {next.agent}.
        </p>
      )}
    </div>
  );
}
