import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";

import { useChoices } from "../address";
import { api, dataOf, type Event, type Task, type TaskState } from "../api/client";
import { usePages } from "../api/queries";
import { clock, count, words } from "../format";
import { Empty, Loaded, More } from "../parts/Loaded";
import { State } from "../parts/State";
import { Table } from "../parts/Table";

const PAGE = 100;
const SLOW_POLL_MS = 5000; // a list by state reads the whole run

/** From the events, so that it follows the slider. */
export function ReplayedTasks({ tasks }: { tasks: Task[] }) {
  const choices = useChoices();
  const [shown, setShown] = useState(PAGE);
  const [text, setText] = useState("");
  const state = choices.get("state");
  const found = tasks.filter(
    (task) =>
      task.state === (state ?? task.state) &&
      `${task.id} ${task.title}`.toLowerCase().includes(text.trim().toLowerCase()),
  );
  return (
    <div className="stack">
      <input
        type="search"
        aria-label="Find a task"
        placeholder="Find a task"
        onChange={(event) => setText(event.target.value)}
      />
      <TaskTable tasks={found.slice(0, shown)} />
      {found.length > shown && (
        <button className="more" onClick={() => setShown(shown + PAGE)}>
          Show more
        </button>
      )}
    </div>
  );
}

/** Page by page from the API, for a run that is too large to draw. */
export function StoredTasks({ run }: { run: string }) {
  const choices = useChoices();
  const state = choices.get("state") as TaskState | undefined;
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
        action={(form) => choices.set({ task: (form.get("task") as string).trim(), light: null })}
      >
        <input className="grow" name="task" aria-label="A task's id" placeholder="A task's id" />
        <button>Open</button>
      </form>
      <Loaded query={tasks}>
        {({ pages }) => <TaskTable tasks={pages.flatMap((page) => page.tasks)} />}
      </Loaded>
      <More pages={tasks} />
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
            <Link href={choices.link({ task: task.id, light: null })}>{task.title}</Link>{" "}
            {task.repair && <span className="tag">repair</span>}
            {task.stale && <span className="tag">stale</span>}
          </td>
          <td>
            <State state={task.state} />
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
          <td className="wide tight">{clock(event.at)}</td>
          <td>
            {event.task && (
              <Link href={choices.link({ task: event.task, light: null })}>{event.task}</Link>
            )}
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
