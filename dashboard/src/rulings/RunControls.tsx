import { api, dataOf, type RunStatus } from "../api/client";
import { plural } from "../format";
import { Action } from "../parts/Action";
import { notify } from "../parts/Notices";

const NAMES_SHOWN = 5;

export function RunControls({ status }: { status: RunStatus }) {
  const { id, state, seq, counts, excused = 0, cancelling, stalled } = status;
  const params = { path: { run: id } };
  const isOpen = ["running", "paused", "blocked"].includes(state) && !cancelling;
  const isOver = state === "cancelled" || cancelling || status.undone;
  const hasFailed = (counts.failed ?? 0) > excused && !isOver;
  if (status.taken_over_by) return null;

  async function retryFailed() {
    const moved = await dataOf(api.POST("/api/v1/runs/{run}/retry", { params, body: { seq } }));
    const left = Object.keys(moved.skipped ?? {});
    if (!left.length) return;
    const names = left.slice(0, NAMES_SHOWN).join(", ") + (left.length > NAMES_SHOWN ? ", …" : "");
    const retried = plural(Object.keys(moved.tasks).length, "task");
    notify(
      `Retried ${retried}, and left ${left.length}: ${names}. Open each to retry it by itself.`,
    );
  }

  return (
    <div className="row">
      {hasFailed && (
        <Action wakes send={retryFailed}>
          Retry failed
        </Action>
      )}
      {stalled || (isOpen && state === "paused") ? (
        <Action
          key="resume"
          primary
          isHarmless
          wakes
          send={() => api.POST("/api/v1/runs/{run}/resume", { params })}
        >
          Resume
        </Action>
      ) : (
        isOpen && (
          <Action
            key="pause"
            isHarmless
            send={() => api.POST("/api/v1/runs/{run}/pause", { params })}
          >
            Pause
          </Action>
        )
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
