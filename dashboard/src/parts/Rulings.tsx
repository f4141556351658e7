import { api, type Attention } from "../api/client";
import { useMay } from "../api/queries";
import { Action } from "./Action";
import { useDefinition } from "./TaskDefinition";

interface Props {
  run: string;
  item: Attention;
}

/** What an operator can say about a task that will not move by itself. */
export function Rulings({ run, item }: Props) {
  // An open question goes away when what it was about changes.
  const key = JSON.stringify([item.state, item.attempt, item.open_effects]);
  return <Choices key={key} run={run} item={item} />;
}

function Approve({ run, item }: Props) {
  const order = { params: { path: { run, task: item.task } }, body: { attempt: item.attempt } };
  const isShown = useDefinition(run, item.task).data !== undefined;
  return (
    isShown && (
      <Action primary wakes send={() => api.POST("/api/v1/runs/{run}/tasks/{task}/approve", order)}>
        Approve
      </Action>
    )
  );
}

function Choices({ run, item }: Props) {
  const params = { path: { run, task: item.task } };
  const body = { attempt: item.attempt };
  if (!useMay().operate) return null;

  if (item.state === "held") {
    return (
      <div className="row">
        <Approve run={run} item={item} />
        <Action
          wakes
          send={() => api.POST("/api/v1/runs/{run}/tasks/{task}/reject", { params, body })}
        >
          Reject
        </Action>
      </div>
    );
  }
  if (item.state === "uncertain") {
    const key = item.open_effects?.[0];
    const effect = key === undefined ? `the effect of ${item.task}` : `the effect “${key}”`;
    const resolve = (done: boolean) => () =>
      api.POST("/api/v1/runs/{run}/tasks/{task}/resolve", {
        params,
        body: { ...body, done, key },
      });
    return (
      <div className="row">
        <Action
          wakes
          send={resolve(true)}
          question={`Record that ${effect} happened? It will not be run again.`}
        >
          It happened
        </Action>
        <Action
          wakes
          send={resolve(false)}
          question={`Record that ${effect} did not happen? It will be run again.`}
        >
          It did not happen
        </Action>
      </div>
    );
  }
  if (item.state !== "failed") return null;
  const again = item.needs_permit;
  return (
    <div className="row">
      <Action
        wakes
        question={
          again ? `${item.task} may have had its external effect. Run it again?` : undefined
        }
        send={() =>
          api.POST("/api/v1/runs/{run}/tasks/{task}/retry", { params, body: { ...body, again } })
        }
      >
        Retry
      </Action>
    </div>
  );
}
