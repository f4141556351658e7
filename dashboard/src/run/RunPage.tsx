import { type ReactNode, useEffect, useMemo, useState } from "react";

import { useChoices } from "../address";
import type { Event, RunStatus } from "../api/client";
import { useStatus } from "../api/queries";
import { count } from "../format";
import { Loaded, Loading } from "../parts/Loaded";
import { total } from "../parts/State";
import { Tabs, useView } from "../parts/Tabs";
import { TaskPanel } from "../task/TaskPanel";
import { useEvents } from "./events";
import { GraphView } from "./GraphView";
import { useLights } from "./light";
import { Events, ReplayedTasks, StoredTasks } from "./Lists";
import { replay } from "./replay";
import { RunHeader } from "./RunHeader";
import { Slider } from "./Slider";
import { Timeline } from "./Timeline";

// A run that is drawn has all its events in the page.
const MOST_DRAWN = { tasks: 3000, events: 50_000 };
const DRAWN_VIEWS = ["graph", "timeline", "tasks", "events"] as const;
const SUMMARY_VIEWS = ["tasks", "events"] as const;
const ADDRESS_AFTER_MS = 200; // browsers refuse many changes of the address in a row

export function RunPage({ run }: { run: string }) {
  const status = useStatus(run);
  return (
    <div className="page whole">
      <title>{`${run} · AgentTrace`}</title>
      <Loaded query={status}>
        {(now) =>
          total(now.counts) > MOST_DRAWN.tasks || now.seq > MOST_DRAWN.events ? (
            <Summary key={now.created} status={now} />
          ) : (
            // A pruned run's id can be used again.
            <Followed key={now.created} status={now} now={status.dataUpdatedAt} />
          )
        }
      </Loaded>
    </div>
  );
}

function Summary({ status }: { status: RunStatus }) {
  const view = useView(SUMMARY_VIEWS);
  return (
    <>
      <RunHeader status={status} />
      <BesideTask status={status} version={status.seq}>
        <Tabs names={SUMMARY_VIEWS} current={view} />
        <p className="muted">
          With {count(total(status.counts))} tasks and {count(status.seq)} events, this run is too
          large to draw. Choose a state above, or a task below.
        </p>
        {view === "tasks" ? (
          <StoredTasks run={status.id} />
        ) : (
          <Events run={status.id} last={status.seq} />
        )}
      </BesideTask>
    </>
  );
}

function Followed({ status, now }: { status: RunStatus; now: number }) {
  const events = useEvents(status.id);
  if (events) return <Drawn status={status} events={events} now={now} />;
  return (
    <>
      <RunHeader status={status} />
      <Loading />
    </>
  );
}

function Drawn({ status, events, now }: { status: RunStatus; events: Event[]; now: number }) {
  const view = useView(DRAWN_VIEWS);
  const task = useChoices().get("task");
  const [at, setAt] = useMoment(events.length);
  const seen = useMemo(() => events.slice(0, at), [events, at]);
  const run = useMemo(() => replay(seen), [seen]);
  // What holds a waiting task up changes without an event of its own.
  const isWaiting = task !== undefined && run.tasks.get(task)?.state === "waiting";
  const version = isWaiting ? events.length : events.findLastIndex((e) => e.task === task);
  const lights = useLights(status.id, version);
  return (
    <>
      <RunHeader status={status} past={at === undefined ? undefined : run} />
      <BesideTask status={status} version={version} isReplay={at !== undefined}>
        <Tabs names={DRAWN_VIEWS} current={view} />
        <Slider events={events} at={at} onMove={setAt} />
        {view === "graph" && <GraphView tasks={run.tasks} lights={lights} />}
        {view === "timeline" && <Timeline run={run} events={seen} now={at ? undefined : now} />}
        {view === "tasks" && <ReplayedTasks tasks={[...run.tasks.values()]} />}
        {view === "events" && <Events run={status.id} last={seen.length} />}
      </BesideTask>
    </>
  );
}

/** The event that the slider is at. The address follows it once it rests. */
function useMoment(last: number) {
  const choices = useChoices();
  const [moving, setMoving] = useState<{ at: number | undefined }>();
  useEffect(() => {
    if (!moving) return;
    const timer = setTimeout(() => {
      choices.set({ at: moving.at }, { replace: true });
      setMoving(undefined);
    }, ADDRESS_AFTER_MS);
    return () => clearTimeout(timer);
  }, [moving, choices]);
  const at = moving ? moving.at : Number(choices.get("at"));
  const isPast = Number.isInteger(at) && at! >= 1 && at! < last;
  return [isPast ? at : undefined, (to: number | undefined) => setMoving({ at: to })] as const;
}

function BesideTask(props: {
  status: RunStatus;
  version: number;
  isReplay?: boolean;
  children: ReactNode;
}) {
  const task = useChoices().get("task");
  return (
    <div className="split">
      <div className="stack">{props.children}</div>
      {task !== undefined && (
        <TaskPanel
          key={task}
          status={props.status}
          task={task}
          version={props.version}
          isReplay={props.isReplay}
        />
      )}
    </div>
  );
}
