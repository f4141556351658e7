import { Link } from "wouter";

import { runAddress, useChoices } from "../address";
import type { RunStatus } from "../api/client";
import { useMay } from "../api/queries";
import { Words } from "../parts/Code";
import { Paged } from "../parts/Paged";
import { Spending } from "../parts/Spending";
import { presentStates, Progress, RunStateOf, State } from "../parts/State";
import { Time, timeTaken } from "../parts/Time";
import { RunControls } from "../rulings/RunControls";

const ATTENTION_SHOWN = 2;
const LACK_WORKERS = ["ready", "verifying", "recovering"];
const NEED_RULINGS = ["held", "uncertain", "failed"];

interface Props {
  status: RunStatus;
  /** The moment that the slider shows, if it is not now. */
  past?: Pick<RunStatus, "state" | "counts" | "excused">;
}

export function RunHeader({ status, past }: Props) {
  const choices = useChoices();
  const shown = past ?? status;
  const filter = choices.get("state");
  const phases = {
    replay: past,
    "cancelling…": status.cancelling,
    "being undone": status.undoing,
    undone: status.undone,
    archived: status.archived,
  };
  return (
    <header className="stack close">
      <div className="row spread">
        <div className="row">
          <h1>{status.id}</h1>
          <span role="status" aria-label="The run's state">
            <RunStateOf run={shown} />
          </span>
          {Object.entries(phases).map(
            ([phase, holds]) =>
              holds && (
                <span key={phase} className="tag">
                  {phase}
                </span>
              ),
          )}
        </div>
        {useMay().operate && <RunControls status={status} />}
      </div>
      <p className="muted">
        <span className="clamp">{status.goal || status.name}</span>
        Started <Time at={status.created} />
        {status.state !== "running" && ` · ${timeTaken(status).join(", ")}`}
        {status.state === "blocked" && (
          <>
            {" "}
            · waits since <Time at={status.updated} />
          </>
        )}
        {status.from_run && (
          <>
            {" "}
            · from <Link href={runAddress(status.from_run)}>{status.from_run}</Link>
          </>
        )}
        {status.taken_over_by && (
          <>
            {" "}
            · taken over by{" "}
            <Link href={runAddress(status.taken_over_by)}>{status.taken_over_by}</Link>
          </>
        )}
      </p>
      <div className="row">
        <Progress run={shown} />
        {presentStates(shown).map(([state, amount]) => (
          <Link
            key={state}
            className="chip"
            href={choices.link({ view: "tasks", state: state === filter ? null : state })}
            aria-current={state === filter}
          >
            <State state={state} amount={amount} />
          </Link>
        ))}
        {filter && <Link href={choices.link({ state: null })}>Any state</Link>}
        <Spending usage={status.usage} budget={status.budget} />
      </div>
      <Attention status={status} />
    </header>
  );
}

function Attention({ status }: { status: RunStatus }) {
  const { attention, warnings, stalled, left_to_undo, counts, excused = 0 } = status;
  const choices = useChoices();
  const chosen = choices.get("task");
  // A stall explains every task that lacks a worker, and an open task says for itself what it needs.
  const items = attention.filter(
    ({ task, state, budget }) =>
      !(stalled && !budget && LACK_WORKERS.includes(state)) &&
      (task !== chosen || LACK_WORKERS.includes(state)),
  );
  const listed = attention.filter(({ state }) => NEED_RULINGS.includes(state)).length;
  const all = NEED_RULINGS.reduce((sum, state) => sum + (counts[state] ?? 0), -excused);
  return (
    <>
      {stalled && (
        <p className="notice warning">
          Nothing moves, since {stalled}. Resume starts those of a local fleet.
        </p>
      )}
      {warnings?.map((warning) => (
        <p key={warning} className="notice warning">
          {warning}
        </p>
      ))}
      {!!left_to_undo?.length && <p className="notice">Next to undo: {left_to_undo.join(", ")}</p>}
      <Paged items={items} first={ATTENTION_SHOWN}>
        {(shown) =>
          shown.map(({ task, state, reason }) => (
            <p key={task + reason} className="notice warning">
              <span className="clamp one">
                <Link href={choices.link({ task })}>{task}</Link> {state !== "failed" && "is "}
                {state}: <Words>{reason}</Words>
              </span>
            </p>
          ))
        }
      </Paged>
      {listed > 0 && all > listed && (
        <Link href="/needs-you">{all - listed} more tasks of this run need you.</Link>
      )}
    </>
  );
}
