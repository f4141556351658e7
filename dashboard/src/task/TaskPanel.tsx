import { useQuery } from "@tanstack/react-query";
import { X } from "lucide-react";
import { lazy, Suspense, useEffect, useEffectEvent, useRef } from "react";
import { Link } from "wouter";

import { useChoices } from "../address";
import { api, type RunStatus, type Task, type Why } from "../api/client";
import { fetchTask, useMay } from "../api/queries";
import { count, plural } from "../format";
import { Action } from "../parts/Action";
import { Words } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { Loaded, Loading } from "../parts/Loaded";
import { Paged } from "../parts/Paged";
import { Spending } from "../parts/Spending";
import { shownState, State } from "../parts/State";
import { TaskDefinition } from "../parts/TaskDefinition";
import { Reason } from "../rulings/NeedCard";
import { oneByOne, Rulings, subjectOf } from "../rulings/Rulings";
import { useImpact, useWhy } from "../run/light";
import { Attempts } from "./Attempts";
import { Decisions } from "./Decisions";
import { Emitted } from "./Emitted";
import { Result } from "./Result";
import { SimilarFailures } from "./SimilarFailures";

const Conversation = lazy(() => import("./Conversation"));

const LINKS_SHOWN = 20;

interface Props {
  status: RunStatus;
  task: string;
  version: number;
  isReplay?: boolean;
}

export function TaskPanel({ status, task, version, isReplay }: Props) {
  const run = status.id;
  const choices = useChoices();
  const why = useWhy(run, task, version);
  const view = useQuery({
    queryKey: ["task", run, task, version],
    queryFn: () => fetchTask({ run, task }),
    placeholderData: (earlier) => earlier,
    gcTime: 0,
  });
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    panel.current?.focus();
    return () => opener?.focus();
  }, []);
  const close = () => choices.set({ task: null });
  const closeOnEscape = useEffectEvent((event: KeyboardEvent) => {
    if (event.key === "Escape" && !document.querySelector("dialog[open]")) close();
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent) => closeOnEscape(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
  return (
    <section ref={panel} className="panel card stack" aria-label="Task" tabIndex={-1}>
      <div className="row spread">
        <h2 className="grow">{view.data?.title ?? task}</h2>
        <button className="plain" aria-label="Close the task" onClick={close}>
          <X />
        </button>
      </div>
      {isReplay && <p className="notice">This is the task as it is now, not in the replay.</p>}
      <Loaded query={view}>
        {(view) => (
          <Loaded query={why}>
            {(why) => <Details status={status} task={view} why={why} version={version} />}
          </Loaded>
        )}
      </Loaded>
    </section>
  );
}

function Details(props: { status: RunStatus; task: Task; why: Why; version: number }) {
  const { status, task, why, version } = props;
  const run = status.id;
  const asking = why.attention.filter((item) => item.task === task.id).flatMap(oneByOne);
  const tags = {
    [task.id]: task.title !== task.id,
    [`effect: ${task.effect}`]: true,
    "not checked": !task.checked,
    repair: task.repair,
    stale: task.stale,
    optional: task.optional,
    withdrawn: task.excused,
  };
  return (
    <>
      <div className="row">
        <State state={shownState(task)} />
        {Object.keys(tags).map(
          (tag) =>
            tags[tag] && (
              <span key={tag} className="tag">
                {tag}
              </span>
            ),
        )}
        <Spending usage={why.usage} />
      </div>
      {asking[0] && !asking[0].questions?.length && <Reason item={asking[0]} />}
      {!asking[0] && task.reason && (
        <p>
          <Words>{task.reason}</Words>
        </p>
      )}
      {task.state === "held" && <TaskDefinition run={status} task={task.id} />}
      {asking.map((item) => (
        <Rulings key={subjectOf(item)} run={status} item={item} />
      ))}
      <Tasks label="Held up by" ids={why.blockers} />
      {!!why.step_count && (
        <Suspense fallback={<Loading />}>
          <Conversation why={why} version={version} />
        </Suspense>
      )}
      {why.attempts.some(({ code, outcome }) => code || !outcome) && (
        <Emitted path={{ run, task: task.id }} isRunning={task.state === "running"} />
      )}
      {task.state === "verified" && (
        <Result key={why.attempts.length} path={{ run, task: task.id }} title="Result" />
      )}
      <Attempts why={why} />
      <SimilarFailures why={why} />
      {task.state !== "held" && (
        <Fold title="What it runs">
          <TaskDefinition run={status} task={task.id} />
        </Fold>
      )}
      {why.folder?.lost && (
        <p className="notice warning">
          What its last attempt left in its folder was lost with its host.
        </p>
      )}
      <Tasks label="Given files by" ids={why.folder?.given_by ?? []} />
      <Tasks label="Needs" ids={task.needs} />
      <Tasks label="Called by" ids={task.parent ? [task.parent] : []} />
      <Tasks label="Undoes" ids={task.undoes ? [task.undoes] : []} />
      <Impact status={status} task={task} />
      <Decisions why={why} />
    </>
  );
}

function Tasks({ label, ids }: { label: string; ids: string[] }) {
  const choices = useChoices();
  if (!ids.length) return null;
  return (
    <p className="row">
      <span className="muted">{label}</span>
      <Paged items={ids} first={LINKS_SHOWN}>
        {(shown) =>
          shown.map((task) => (
            <Link key={task} href={choices.link({ task })}>
              {task}
            </Link>
          ))
        }
      </Paged>
    </p>
  );
}

function Impact({ status, task }: { status: RunStatus; task: Task }) {
  const choices = useChoices();
  const isLit = choices.get("light") === "impact";
  const impact = useImpact(status.id);
  const params = { path: { run: status.id, task: task.id } };
  const mayInvalidate =
    useMay().operate && task.state === "verified" && status.state !== "cancelled";
  return (
    <>
      <div className="row">
        <button
          aria-pressed={isLit}
          onClick={() => choices.set({ light: isLit ? null : "impact" })}
        >
          Show impact
        </button>
        {mayInvalidate && (
          <Action
            wakes
            question={`Do ${task.id} again, and look again at all that depends on it?`}
            send={() =>
              api.POST("/api/v1/runs/{run}/tasks/{task}/invalidate", {
                params,
                body: { attempt: task.attempts?.length },
              })
            }
          >
            Invalidate
          </Action>
        )}
      </div>
      {isLit && (
        <Loaded query={impact}>
          {({ affected, can_go_on }) => (
            <>
              <p>
                It affects {plural(affected.length, "task")}. Of the others,{" "}
                {count(can_go_on.length)} can still go on.
              </p>
              <Tasks label="Affected" ids={affected} />
            </>
          )}
        </Loaded>
      )}
    </>
  );
}
