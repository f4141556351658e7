import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";

import { useChoices } from "../address";
import { api, dataOf, type Event, type Task, type TaskState } from "../api/client";
import { usePages } from "../api/queries";
import { count, words } from "../format";
import { Empty, Loaded } from "../parts/Loaded";
import { MorePages, Paged } from "../parts/Paged";
import { shownState, State } from "../parts/State";
import { Table } from "../parts/Table";
import { Time } from "../parts/Time";

const PAGE = 100;
const SLOW_POLL_MS = 5000; // a list by state reads the whole run

/** From the events, so that it follows the slider. */
export function ReplayedTasks({ tasks }: { tasks: Task[] }) {
  const choices = useChoices();
  const [text, setText] = useState(choices.get("find") ?? "");
  const state = choices.get("state");
  const found = tasks.filter(
    (task) =>
      (!state || shownState(task) === state) &&
      `${task.id} ${task.title}`.toLowerCase().includes(text.trim().toLowerCase()),
  );
  return (
    <div className="stack">
      <input
        type="search"
        aria-label="Find a task"
        placeholder="Find a task"
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
      <Paged items={found} first={PAGE}>
        {(shown) => <TaskTable tasks={shown} />}
      </Paged>
    </div>
  );
}

/** Page by page from the API, for a run that is too large to draw. */
export function StoredTasks({ run }: { run: string }) {
  const choices = useChoices();
  const state = choices.get("state")?.replace("excused", "failed") as TaskState | undefined;
  const tasks = usePages(
    ["tasks", run, state],
    (after?: number) =>
      dataOf(
        api.GET("/api/v1/runs/{run}/tasks", {
          params: { path: { run }, query: { state, after, limit: PAGE } },
        }),
      ),
    SLOW_POLL_MS,
  );
  return (
    <div className="stack">
      <form
        className="row"
        action={(form) => choices.set({ task: (form.get("task") as string).trim() })}
      >
        <input className="grow" name="task" aria-label="A task's id" placeholder="A task's id" />
        <button>Open</button>
      </form>
      <Loaded query={tasks}>
        {({ pages }) => <TaskTable tasks={pages.flatMap((page) => page.tasks)} />}
      </Loaded>
      <MorePages pages={tasks} />
    </div>
  );
}

function TaskTable({ tasks }: { tasks: Task[] }) {
  const choices = useChoices();
  if (!tasks.length) return <Empty>No task matches.</Empty>;
  return (
    <Table columns={["Task", "State", "~Attempts", "~Reason"]}>
      {tasks.map((task) => (
        <tr key={task.id}>
          <td>
            <Link href={choices.link({ task: task.id })}>{task.title}</Link>{" "}
            {task.repair && <span className="tag">repair</span>}
            {task.stale && <span className="tag">stale</span>}
          </td>
          <td>
            <State state={shownState(task)} />
          </td>
          <td className="wide">{task.attempts?.length}</td>
          <td className="wide">
            <span className="muted clamp">{task.reason}</span>
          </td>
        </tr>
      ))}
    </Table>
  );
}

/** The latest events up to `last`, and earlier ones page by page. */
export function Events({ run, last }: { run: string; last: number }) {
  const [pinned, setPinned] = useState<number>();
  const until = Math.min(pinned ?? last, last);
  const query = { after: Math.max(0, until - PAGE), limit: Math.min(PAGE, until) };
  const page = useQuery({
    queryKey: ["history", run, until],
    queryFn: () =>
      dataOf(api.GET("/api/v1/runs/{run}/history", { params: { path: { run }, query } })),
    placeholderData: (earlier) => earlier,
    gcTime: 0,
  });
  return (
    <>
      <Loaded query={page}>{({ events }) => <EventTable events={events} />}</Loaded>
      <div className="row">
        {until < last && <button onClick={() => setPinned(undefined)}>Latest</button>}
        {query.after > 0 && <button onClick={() => setPinned(query.after)}>Earlier</button>}
      </div>
    </>
  );
}

function EventTable({ events }: { events: Event[] }) {
  const choices = useChoices();
  return (
    <Table columns={["Event", "~Time", "Task", "What", "~By"]}>
      {events.toReversed().map((event) => (
        <tr key={event.seq}>
          <td className="tight muted">{count(event.seq)}</td>
          <td className="wide tight">
            <Time at={event.at} />
          </td>
          <td>
            {event.task && <Link href={choices.link({ task: event.task })}>{event.task}</Link>}
          </td>
          <td>
            {words(event.kind)} <span className="muted clamp">{event.note}</span>
          </td>
          <td className="wide tight muted">{event.actor}</td>
        </tr>
      ))}
    </Table>
  );
}
