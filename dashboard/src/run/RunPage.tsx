import { useIsFetching, useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useMemo, useState } from "react";

import { useChoices } from "../address";
import { api, dataOf, type Event, type RunStatus } from "../api/client";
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
const BY_VERSION = ["why", "task", "steps"];
const MAIN = "main";
const ADDRESS_AFTER_MS = 200; // browsers refuse many changes of the address in a row

export function RunPage({ run }: { run: string }) {
  const status = useStatus(run);
  return (
    <div className="page whole">
      <title>{`${run} · AgentTrace`}</title>
      <Loaded query={status}>
        {/* A pruned run's id can be used again. */}
        {(now) => <Run key={now.created} status={now} now={status.dataUpdatedAt} />}
      </Loaded>
    </div>
  );
}

function Run({ status, now }: { status: RunStatus; now: number }) {
  const isDrawn = total(status.counts) <= MOST_DRAWN.tasks && status.seq <= MOST_DRAWN.events;
  const views = isDrawn ? DRAWN_VIEWS : SUMMARY_VIEWS;
  const view = useView<(typeof DRAWN_VIEWS)[number]>(views);
  const choices = useChoices();
  const task = choices.get("task");
  const events = useEvents(status.id, isDrawn);
  const [at, setAt] = useMoment(events?.length ?? 0);
  const [timesLive, setTimesLive] = useState(0);
  const seen = useMemo(() => events?.slice(0, at) ?? [], [events, at]);
  const run = useMemo(() => replay(seen), [seen]);
  const version = usePaced(
    useMemo(() => versionOf(task, events) ?? status.seq, [task, events, status.seq]),
  );
  const lights = useLights(status.id, version);
  useOnlyTask(status);

  function move(to: number | undefined) {
    setAt(to);
    if (to === undefined) setTimesLive(timesLive + 1);
  }

  return (
    <>
      <RunHeader status={status} past={at === undefined ? undefined : run} />
      <div className="split">
        <div className="stack">
          <Tabs names={views} current={view} />
          {!isDrawn && (
            <p className="muted">
              With {count(total(status.counts))} tasks and {count(status.seq)} events, this run is
              too large to draw. Choose a state above, or a task below.
            </p>
          )}
          {events && <Slider events={events} at={at} onMove={move} />}
          {view === "events" ? (
            <Events key={timesLive} run={status.id} last={events ? seen.length : status.seq} />
          ) : !isDrawn ? (
            <StoredTasks run={status.id} />
          ) : !events ? (
            <Loading />
          ) : view === "graph" ? (
            <GraphView tasks={run.tasks} lights={lights} />
          ) : view === "timeline" ? (
            <Timeline run={run} events={seen} now={at || status.stalled ? undefined : now} />
          ) : (
            <ReplayedTasks key={choices.get("find")} tasks={[...run.tasks.values()]} />
          )}
        </div>
        {task !== undefined && (
          <TaskPanel key={task} status={status} task={task} version={version} isReplay={!!at} />
        )}
      </div>
    </>
  );
}

/** A number that changes whenever the task may have. */
function versionOf(task: string | undefined, events: Event[] | undefined) {
  const own = events?.findLast((event) => event.task === task);
  const state = own && events?.findLast((event) => event.task === task && event.to)?.to;
  // What holds a task up, or stops it, changes without an event of its own.
  const isStill = state === "waiting" || state === "suspended" || state === "ready";
  return isStill ? events?.length : own?.seq;
}

/** A new version throws away the answers that are on their way, so it waits for them. */
function usePaced(latest: number) {
  const isAsking = useIsFetching({
    predicate: ({ queryKey }) => BY_VERSION.includes(queryKey[0] as string),
  });
  const [version, setVersion] = useState(latest);
  if (!isAsking && version !== latest) setVersion(latest);
  return version;
}

/** A run of one tool is that tool's task, so it opens with it. */
function useOnlyTask({ id }: RunStatus) {
  const choices = useChoices();
  const [isBare] = useState(() => !location.search);
  const open = useEffectEvent(
    () => location.search || choices.set({ task: MAIN }, { replace: true }),
  );
  const first = useQuery({
    queryKey: ["first task", id],
    queryFn: () =>
      dataOf(
        api.GET("/api/v1/runs/{run}/tasks", { params: { path: { run: id }, query: { limit: 2 } } }),
      ),
    enabled: isBare,
    staleTime: "static",
    gcTime: 0,
  }).data?.tasks;
  const isOnly =
    first?.[0]?.id === MAIN && first.slice(1).every((task) => task.parent ?? task.undoes);
  useEffect(() => void (isOnly && open()), [isOnly]);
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
