import { api, dataOf, type Procedure } from "../api/client";
import { useMay, usePages } from "../api/queries";
import { plural } from "../format";
import { Action } from "./Action";
import { Definition } from "./Code";
import { State } from "./State";

export function useProcedures() {
  return usePages(["procedures"], (after?: string) =>
    dataOf(api.GET("/api/v1/procedures", { params: { query: { after } } })),
  );
}

export function ProcedureCard({ procedure }: { procedure: Procedure }) {
  const { id, version, state } = procedure;
  const { title, ...rest } = procedure.definition;
  const fields = Object.fromEntries(Object.entries(rest).filter(([name]) => name !== "id"));
  const params = { path: { procedure: id } };
  const mayOperate = useMay().operate;
  return (
    <article className="card stack">
      <div className="row">
        <State state={state} />
        <h3>{id}</h3>
        <span className="muted">
          worked {plural(procedure.successes, "time")}, failed {plural(procedure.failures, "time")}
          {procedure.scope === "plan" && " · only for the plans that hold it"}
        </span>
      </div>
      {typeof title === "string" && <p>{title}</p>}
      <Definition fields={fields} />
      {mayOperate && (
        <div className="row">
          {state !== "approved" && (
            <Action
              primary
              send={() =>
                api.POST("/api/v1/procedures/{procedure}/approve", { params, body: { version } })
              }
            >
              Approve
            </Action>
          )}
          {state !== "revoked" && (
            <Action send={() => api.POST("/api/v1/procedures/{procedure}/revoke", { params })}>
              Revoke
            </Action>
          )}
        </div>
      )}
    </article>
  );
}
