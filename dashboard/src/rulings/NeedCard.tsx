import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";

import { runAddress } from "../address";
import { api, type Attention, type Need, type TaskPath, type Why } from "../api/client";
import { fetchTask, fetchWhy, POLL_MS, useMay } from "../api/queries";
import { plainLog } from "../format";
import { Action, Settled } from "../parts/Action";
import { Code, Definition, Field, Words } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { Loaded } from "../parts/Loaded";
import { Spending } from "../parts/Spending";
import { State } from "../parts/State";
import { TaskDefinition } from "../parts/TaskDefinition";
import { Time } from "../parts/Time";
import { Given } from "../task/Result";
import { LastSteps } from "../task/LastSteps";
import { Log } from "../task/Log";
import { oneByOne, Rulings, subjectOf } from "./Rulings";

interface Props {
  need: Need;
  /** Undefined if the list cannot tell: it is not whole, or another answer has woken the task. */
  isOpen: boolean | undefined;
}

export function NeedCard({ need: { run, attention: item }, isOpen }: Props) {
  const path = { run: run.id, task: item.task };
  const isThere = (why?: Why) =>
    why?.attention.flatMap(oneByOne).some((now) => subjectOf(now) === subjectOf(item));
  const asked = useQuery({
    queryKey: ["still", path, subjectOf(item)],
    queryFn: () => fetchWhy(path),
    enabled: isOpen === undefined,
    refetchInterval: ({ state }) => isThere(state.data) !== false && POLL_MS,
    gcTime: 0,
  });
  const isSettled = (isOpen ?? isThere(asked.data)) === false;
  const isQuestion = !!item.questions?.length;
  const mayGiveUp =
    useMay().operate && item.state === "failed" && (run.state === "failed" || run.undoing);
  return (
    <article
      className="card stack"
      aria-label={item.task}
      data-settled={isSettled ? "settled" : undefined}
    >
      <div className="row">
        {isQuestion || item.budget ? (
          <span className="state warning">{isQuestion ? "asks" : "out of budget"}</span>
        ) : (
          <State state={item.state} />
        )}
        <h2>
          <Link href={runAddress(run.id, { task: item.task })}>
            <Words>{item.title ?? item.task}</Words>
          </Link>
        </h2>
        {item.title && <span className="tag">{item.task}</span>}
      </div>
      <p className="muted">
        <Link href={runAddress(run.id)}>{run.id}</Link> · <Words>{run.goal || run.name}</Words>
      </p>
      {!isQuestion && <Reason item={item} />}
      {item.budget && (
        <div className="row">
          <Spending usage={item.budget.usage} budget={item.budget} />
        </div>
      )}
      {item.state === "failed" && item.excerpt && (
        <Code label="The end of its output">{plainLog(item.excerpt)}</Code>
      )}
      {item.attempt > 0 && item.state !== "failed" && <Before path={path} item={item} />}
      {item.state === "held" || item.state === "uncertain" ? (
        <TaskDefinition run={run} task={item.task} />
      ) : (
        <Fold title="What it runs">
          <TaskDefinition run={run} task={item.task} />
        </Fold>
      )}
      {item.state === "held" && <Given path={path} />}
      <Settled
        value={isSettled ? `${item.task} was settled meanwhile, so nothing was done.` : undefined}
      >
        <div className="row spread bottom">
          <div className="grow">
            <Rulings run={run} item={item} />
          </div>
          {mayGiveUp && (
            <Action
              question={`Give the run ${run.id} up? It is cancelled, and none of its tasks can be retried.`}
              send={() =>
                api.POST("/api/v1/runs/{run}/cancel", { params: { path: { run: run.id } } })
              }
            >
              Give the run up
            </Action>
          )}
        </div>
      </Settled>
    </article>
  );
}

/** What an approval would run stands whole below it, so the reason's short form of that goes. */
export function Reason({ item }: { item: Attention }) {
  const asks = /(?<=(^|; )waits for approval to (start|repeat)): .*/s;
  return (
    <p>
      <Words>{item.state === "held" ? item.reason.replace(asks, "") : item.reason}</Words>
    </p>
  );
}

/** What led here. It is read once, since a card that grows would move those below it. */
function Before({ path, item }: { path: TaskPath; item: Attention }) {
  const known = useQuery({
    queryKey: ["before", path, subjectOf(item)],
    queryFn: () => fetchWhy(path),
    staleTime: "static",
    gcTime: 0,
  });
  return (
    <Loaded query={known}>
      {(why) => (
        <>
          <LastSteps why={why} />
          {item.state === "uncertain" && <Doubt why={why} />}
        </>
      )}
    </Loaded>
  );
}

/** All that bears on whether the effect happened. */
function Doubt({ why }: { why: Why }) {
  const attempt = why.attempts.at(-1);
  const probed = why.decisions.at(-1)?.observed;
  const path = { run: why.run, task: why.task };
  const task = useQuery({
    queryKey: ["late", path],
    queryFn: () => fetchTask(path),
    refetchInterval: POLL_MS,
  });
  if (!attempt) return null;
  const late = task.data?.attempts?.[attempt.number - 1]?.late_outcome;
  return (
    <>
      <p>
        Attempt {attempt.number} began on {attempt.agent} at <Time at={attempt.started} />
        {attempt.ended && (
          <>
            , and ended at <Time at={attempt.ended} />
          </>
        )}
        .
      </p>
      <p>{late ? `Its worker later reported: ${late}.` : "No later report has come."}</p>
      {probed && <Definition fields={{ "probe said": probed }} />}
      <Field name="printed">
        <Log path={path} attempt={attempt.number} />
      </Field>
    </>
  );
}
