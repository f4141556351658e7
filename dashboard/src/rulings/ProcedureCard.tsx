import { api, type Procedure } from "../api/client";
import { useMay } from "../api/queries";
import { plural } from "../format";
import { Action, Settled } from "../parts/Action";
import { Definition, Words } from "../parts/Code";
import { OriginLink, ProcedureLinks } from "../parts/Links";
import { Paged } from "../parts/Paged";
import { State } from "../parts/State";

export const procedureKey = ({ id, version }: Procedure) => `${id} ${version}`;

/** `settled` says why it can no longer be ruled on. */
export function ProcedureCard({ procedure, settled }: { procedure: Procedure; settled?: string }) {
  const { id, state, scope, would_match } = procedure;
  const { title, ...rest } = procedure.definition;
  const fields = Object.fromEntries(Object.entries(rest).filter(([name]) => name !== "id"));
  const mayOperate = useMay().operate;
  return (
    <article className="card stack" aria-label={id} data-settled={settled}>
      <div className="row">
        <State state={state} />
        <h3>
          <ProcedureLinks ids={[id]} />
        </h3>
      </div>
      <p className="muted">
        For {scope === "plan" ? "the plans that hold it" : "all runs"} · worked{" "}
        {plural(procedure.successes, "time")}, failed {plural(procedure.failures, "time")}
      </p>
      {typeof title === "string" && (
        <p>
          <Words>{title}</Words>
        </p>
      )}
      <Definition fields={fields} />
      {!!would_match?.length && (
        <>
          <h4>The same fault under other signatures</h4>
          <Paged items={would_match} first={5}>
            {(shown) =>
              shown.map((other) => (
                <p key={other.id}>
                  <OriginLink {...other} />: <code>{other.lines[0]}</code>
                </p>
              ))
            }
          </Paged>
        </>
      )}
      {mayOperate && (
        <Settled value={settled && `${id} was ${settled} meanwhile, so nothing was done.`}>
          <Choices procedure={procedure} />
        </Settled>
      )}
    </article>
  );
}

function Choices({ procedure }: { procedure: Procedure }) {
  const { id, version, state, scope, would_match, definition } = procedure;
  const params = { path: { procedure: id } };
  const approve = (how: { plan_only?: boolean; widen?: boolean }) => () =>
    api.POST("/api/v1/procedures/{procedure}/approve", {
      params,
      body: { version, state, ...how },
    });
  const isPlans = scope === "plan";
  const isWide = (definition.when as { same_fault?: boolean }).same_fault;
  return (
    <div className="row">
      <Action primary disabled={state === "approved"} send={approve({ plan_only: isPlans })}>
        {isPlans ? "Approve for its plans" : "Approve"}
      </Action>
      <Action
        disabled={state === "revoked"}
        send={() => api.POST("/api/v1/procedures/{procedure}/revoke", { params })}
      >
        Revoke
      </Action>
      {isPlans && (
        <Action question={`Let ${id} repair any run, unattended?`} send={approve({})}>
          Approve for all runs
        </Action>
      )}
      {would_match && !isPlans && !isWide && (
        <Action
          question={`Let ${id} repair the same fault under any signature, unattended?`}
          send={approve({ widen: true })}
        >
          Approve and widen
        </Action>
      )}
    </div>
  );
}
