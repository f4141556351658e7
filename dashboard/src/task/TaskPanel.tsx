import { useQuery } from "@tanstack/react-query";
import { X } from "lucide-react";
import { useEffect, useEffectEvent, useRef } from "react";
import { Link } from "wouter";

import { runAddress, useChoices } from "../address";
import { api, dataOf, type RunStatus, type Task, type Why } from "../api/client";
import { useMay } from "../api/queries";
import { count, plural } from "../format";
import { Action } from "../parts/Action";
import { Code } from "../parts/Code";
import { Loaded } from "../parts/Loaded";
import { Rulings } from "../parts/Rulings";
import { State } from "../parts/State";
import { TaskDefinition } from "../parts/TaskDefinition";
import { useImpact, useWhy } from "../run/light";
import { Attempts } from "./Attempts";
import { Decisions } from "./Decisions";

const LINKS_SHOWN = 20;
const RESULT_CHARACTERS = 20_000;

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
    queryFn: () =>
      dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}", { params: { path: { run, task } } })),
    placeholderData: (earlier) => earlier,
    gcTime: 0,
  });
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    panel.current?.focus();
    return () => opener?.focus();
  }, []);
  const close = () => choices.set({ task: null, light: null });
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
          <Loaded query={why}>{(why) => <Details status={status} task={view} why={why} />}</Loaded>
        )}
      </Loaded>
    </section>
  );
}

function Details({ status, task, why }: { status: RunStatus; task: Task; why: Why }) {
  const run = status.id;
  const asking = why.attention.find((item) => item.task === task.id);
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
        <State state={task.state} />
        {Object.keys(tags).map(
          (tag) =>
            tags[tag] && (
              <span key={tag} className="tag">
                {tag}
              </span>
            ),
        )}
      </div>
      {task.reason && <p>{task.reason}</p>}
      <details open={task.state === "held"}>
        <summary>What it runs</summary>
        <TaskDefinition run={status} task={task.id} />
      </details>
      {asking && <Rulings run={run} item={asking} />}
      <Tasks label="Held up by" ids={why.blockers} />
      <Tasks label="Needs" ids={task.needs} />
      <Impact status={status} task={task} />
      {task.state === "verified" && <Result run={run} task={task} />}
      <Decisions why={why} />
      <Attempts why={why} />
      {why.related.length > 0 && <h3>The same failure, earlier</h3>}
      {why.related.map((past) => (
        <p key={past.id}>
          <Link href={runAddress(past.run, { task: past.task })}>
            {past.run} / {past.task}
          </Link>
          {past.resolved_by.length > 0 && `, resolved by ${past.resolved_by.join(", ")}`}
        </p>
      ))}
    </>
  );
}

function Tasks({ label, ids }: { label: string; ids: string[] }) {
  const choices = useChoices();
  if (!ids.length) return null;
  return (
    <p className="row">
      <span className="muted">{label}</span>
      {ids.slice(0, LINKS_SHOWN).map((task) => (
        <Link key={task} href={choices.link({ task, light: null })}>
          {task}
        </Link>
      ))}
      {ids.length > LINKS_SHOWN && `and ${count(ids.length - LINKS_SHOWN)} more`}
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
            send={() => api.POST("/api/v1/runs/{run}/tasks/{task}/invalidate", { params })}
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

function Result({ run, task }: { run: string; task: Task }) {
  const params = { path: { run, task: task.id } };
  const result = useQuery({
    queryKey: ["result", run, task.id, task.attempts?.length],
    // As text, since parsing would round large numbers.
    queryFn: () =>
      dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}/result", { params, parseAs: "text" })),
  });
  return (
    <Loaded query={result}>
      {(text) =>
        text !== "null" && (
          <>
            <h3>Result</h3>
            <Code label="Result" limit={RESULT_CHARACTERS}>
              {text}
            </Code>
          </>
        )
      }
    </Loaded>
  );
}
