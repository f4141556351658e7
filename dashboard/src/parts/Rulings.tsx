import { api, type Attention } from "../api/client";
import { useMay } from "../api/queries";
import { Action } from "./Action";

/** What an operator can say about a task that will not move by itself. */
export function Rulings({ run, item }: { run: string; item: Attention }) {
  const params = { path: { run, task: item.task } };
  const body = { attempt: item.attempt };
  if (!useMay().operate) return null;

  if (item.state === "held") {
    return (
      <div className="row">
        <Action
          primary
          wakes
          send={() => api.POST("/api/v1/runs/{run}/tasks/{task}/approve", { params, body })}
        >
          Approve
        </Action>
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
    const resolve = (effect: "done" | "absent") => () =>
      api.POST("/api/v1/runs/{run}/tasks/{task}/resolve", {
        params,
        body: { ...body, effect, key },
      });
    return (
      <div className="row">
        <Action
          wakes
          send={resolve("done")}
          question={`Record that ${effect} happened? It will not be run again.`}
        >
          It happened
        </Action>
        <Action
          wakes
          send={resolve("absent")}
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
