import { Plus } from "lucide-react";
import { Link } from "wouter";

import { runAddress, useChoices } from "../address";
import { api, dataOf, type RunState, type RunSummary } from "../api/client";
import { useMay, usePages } from "../api/queries";
import { Empty, Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { MorePages } from "../parts/Paged";
import { Search } from "../parts/Search";
import { Progress, RunStateOf } from "../parts/State";
import { Table } from "../parts/Table";
import { Time, timeTaken } from "../parts/Time";

const ENDED: RunState[] = ["succeeded", "failed", "cancelled"];
const STATES: RunState[] = ["running", "paused", "blocked", ...ENDED];

export function RunsPage() {
  const choices = useChoices();
  const state = STATES.find((state) => state === choices.get("state"));
  const search = choices.get("search");
  const runs = usePages(["runs", state, search], (after?: string) =>
    dataOf(api.GET("/api/v1/runs", { params: { query: { state, search, after } } })),
  );
  const start = useMay().plan && (
    <Link href="/new" className="button primary">
      <Plus /> Start a run
    </Link>
  );
  return (
    <Page title="Runs" actions={start}>
      <div className="row">
        <Search label="Find by id, name or goal" />
        <select
          aria-label="State"
          value={state ?? ""}
          onChange={(event) => choices.set({ state: event.target.value })}
        >
          <option value="">any state</option>
          {STATES.map((state) => (
            <option key={state}>{state}</option>
          ))}
        </select>
      </div>
      <Loaded query={runs}>
        {({ pages }) =>
          pages[0]?.runs.length ? (
            <Table columns={["Run", "State", "Progress", "~Started", "~Time"]}>
              {pages.flatMap((page) => page.runs.map((run) => <Row key={run.id} run={run} />))}
            </Table>
          ) : state || search ? (
            <Empty>No run matches.</Empty>
          ) : (
            <Empty>
              There are no runs yet. Try <code>agenttrace demo</code>.
            </Empty>
          )
        }
      </Loaded>
      <MorePages pages={runs} />
    </Page>
  );
}

function Row({ run }: { run: RunSummary }) {
  return (
    <tr>
      <td>
        <Link href={runAddress(run.id)} className="strong">
          {run.id}
        </Link>
        <div className="muted clamp">{run.goal || run.name}</div>
      </td>
      <td>
        <RunStateOf run={run} />
        {run.stalled && <div className="muted">{run.stalled}</div>}
        {(run.undone || run.undoing) && (
          <div className="muted">{run.undone ? "undone" : "being undone"}</div>
        )}
      </td>
      <td>
        <Progress run={run} />
      </td>
      <td className="wide tight">
        <Time at={run.created} />
      </td>
      <td className="wide tight">
        {ENDED.includes(run.state) && timeTaken(run).map((part) => <div key={part}>{part}</div>)}
      </td>
    </tr>
  );
}
