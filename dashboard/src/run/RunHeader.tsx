import { Link } from "wouter";

import { useChoices } from "../address";
import { api, type RunStatus } from "../api/client";
import { useMay } from "../api/queries";
import { count, moment } from "../format";
import { Action } from "../parts/Action";
import { Rulings } from "../parts/Rulings";
import { presentStates, Progress, State } from "../parts/State";

const ATTENTION_SHOWN = 3;

interface Props {
  status: RunStatus;
  /** The moment that the slider shows, if it is not now. */
  past?: Pick<RunStatus, "state" | "counts">;
}

export function RunHeader({ status, past }: Props) {
  const choices = useChoices();
  const { state, counts } = past ?? status;
  const filter = choices.get("state");
  return (
    <header className="stack">
      <div className="row spread">
        <div className="row">
          <h1>{status.id}</h1>
          <span role="status" aria-label="The run's state">
            <State state={state} />
          </span>
          {past ? <span className="tag">replay</span> : status.cancelling && "cancelling…"}
        </div>
        {useMay().operate && !past && <Controls status={status} />}
      </div>
      <p className="muted clamp">
        {status.goal || status.name} · started {moment(status.created)}
      </p>
      <div className="row">
        <Progress counts={counts} />
        {presentStates(counts).map(([state, amount]) => (
          <Link
            key={state}
            className="chip"
            href={choices.link({ view: "tasks", state: state === filter ? null : state })}
            aria-current={state === filter}
          >
            <State state={state} amount={amount} />
          </Link>
        ))}
        {!past && !!status.excused && (
          <span className="muted">{count(status.excused)} failed without failing the run</span>
        )}
        {filter && <Link href={choices.link({ state: null })}>Any state</Link>}
      </div>
      {!past && <Attention status={status} />}
    </header>
  );
}

function Attention({ status: { id, attention, warnings } }: { status: RunStatus }) {
  const choices = useChoices();
  const more = attention.length - ATTENTION_SHOWN;
  return (
    <>
      {warnings?.map((warning) => (
        <p key={warning} className="notice warning">
          {warning}
        </p>
      ))}
      {attention.slice(0, ATTENTION_SHOWN).map((item) => (
        <div key={item.task} className="notice warning row spread">
          <span className="grow clamp">
            <Link href={choices.link({ task: item.task, light: null })}>{item.task}</Link>{" "}
            {item.state !== "failed" && "is "}
            {item.state}: {item.reason}
          </span>
          {item.state === "failed" && <Rulings run={id} item={item} />}
        </div>
      ))}
      {more > 0 && <p className="muted">At least {count(more)} more need somebody.</p>}
    </>
  );
}

function Controls({
  status: { id, state, seq, counts, excused, cancelling },
}: {
  status: RunStatus;
}) {
  const params = { path: { run: id } };
  const isOpen = ["running", "paused", "blocked"].includes(state) && !cancelling;
  const hasFailed = (counts.failed ?? 0) > (excused ?? 0) && state !== "cancelled" && !cancelling;
  async function retryFailed() {
    const { data } = await api.POST("/api/v1/runs/{run}/retry", { params, body: { seq } });
    const [left] = Object.keys(data?.skipped ?? {});
    if (left) throw new Error(`${left} was left as it is. Open it to retry it by itself.`);
  }
  return (
    <div className="row">
      {isOpen && state !== "paused" && (
        <Action send={() => api.POST("/api/v1/runs/{run}/pause", { params })}>Pause</Action>
      )}
      {isOpen && state === "paused" && (
        <Action primary wakes send={() => api.POST("/api/v1/runs/{run}/resume", { params })}>
          Resume
        </Action>
      )}
      {hasFailed && (
        <Action wakes send={retryFailed}>
          Retry failed
        </Action>
      )}
      {isOpen && (
        <Action
          wakes
          question="Cancel this run? Its tools are stopped, and it cannot be resumed."
          send={() => api.POST("/api/v1/runs/{run}/cancel", { params })}
        >
          Cancel
        </Action>
      )}
    </div>
  );
}
