import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";

import { runAddress } from "../address";
import { api, type Attention, dataOf, type RunStatus } from "../api/client";
import { POLL_MS, usePages } from "../api/queries";
import { clock, count } from "../format";
import { Definition } from "../parts/Code";
import { Empty, Loaded, More } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { ProcedureCard, useProcedures } from "../parts/ProcedureCard";
import { Rulings } from "../parts/Rulings";
import { State } from "../parts/State";
import { TaskDefinition } from "../parts/TaskDefinition";
import { Log } from "../task/Log";

const asking = ({ counts }: RunStatus) => (counts.held ?? 0) + (counts.uncertain ?? 0);

export function useNeeds() {
  const attention = usePages(["attention"], (after?: string) =>
    dataOf(api.GET("/api/v1/attention", { params: { query: { after } } })),
  );
  const procedures = useProcedures();
  const runs = attention.data?.pages.flatMap((page) => page.runs) ?? [];
  const proposed = (procedures.data?.pages ?? [])
    .flatMap((page) => page.procedures)
    .filter((procedure) => procedure.state === "proposed");
  const amount = runs.reduce((sum, run) => sum + asking(run), proposed.length);
  return { attention, procedures, runs, proposed, amount };
}

export function NeedsYouPage() {
  const { attention, procedures, runs, proposed, amount } = useNeeds();
  return (
    <Page title="Needs you">
      <Loaded query={attention}>{() => amount === 0 && <Empty>Nothing needs you.</Empty>}</Loaded>
      {runs.map((run) => (
        <section key={run.id + run.created} className="stack">
          <h2>
            <Link href={runAddress(run.id)}>{run.id}</Link>
          </h2>
          {run.attention.map((item) => (
            <Question key={item.task} run={run} item={item} />
          ))}
          {asking(run) > run.attention.length && (
            <p className="muted">
              And {count(asking(run) - run.attention.length)} more, once these are settled.
            </p>
          )}
        </section>
      ))}
      <More pages={attention} />
      {proposed.length > 0 && (
        <section className="stack">
          <h2>Proposed procedures</h2>
          {proposed.map((procedure) => (
            <ProcedureCard key={procedure.id} procedure={procedure} />
          ))}
        </section>
      )}
      <More pages={procedures} />
    </Page>
  );
}

function Question({ run, item }: { run: RunStatus; item: Attention }) {
  return (
    <article className="card stack">
      <div className="row">
        <State state={item.state} />
        <h3>
          <Link href={runAddress(run.id, { task: item.task })}>{item.task}</Link>
        </h3>
      </div>
      <p className={item.state === "held" ? "clamp" : undefined}>{item.reason}</p>
      {item.state === "uncertain" && <Known run={run.id} item={item} />}
      <TaskDefinition run={run} task={item.task} />
      <Rulings run={run.id} item={item} />
    </article>
  );
}

/** All that bears on whether the effect happened. */
function Known({ run, item }: { run: string; item: Attention }) {
  const params = { path: { run, task: item.task } };
  const known = useQuery({
    refetchInterval: POLL_MS,
    queryKey: ["known", run, item.task, item.attempt],
    queryFn: () => dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}/why", { params })),
  });
  return (
    <Loaded query={known}>
      {(why) => {
        const attempt = why.attempts.at(-1);
        const probed = why.decisions.at(-1)?.observed;
        return (
          <>
            {attempt && (
              <p>
                Attempt {attempt.number} began on {attempt.agent} at {clock(attempt.started)}
                {attempt.ended && `, and ended at ${clock(attempt.ended)}`}.
                {attempt.late_outcome && ` Its worker later reported: ${attempt.late_outcome}.`}
              </p>
            )}
            {probed && <Definition fields={{ "probe said": probed }} />}
            {attempt && (
              <dl className="fields">
                <div>
                  <dt>printed</dt>
                  <dd>
                    <Log path={params.path} attempt={attempt.number} />
                  </dd>
                </div>
              </dl>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
