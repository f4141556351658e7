import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";

import { runAddress, useChoices } from "../address";
import { api, dataOf, type Recollection } from "../api/client";
import { usePages } from "../api/queries";
import { moment, plainLog, plural } from "../format";
import { Code } from "../parts/Code";
import { Empty, Loaded, More } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { ProcedureCard, useProcedures } from "../parts/ProcedureCard";
import { Search } from "../parts/Search";
import { Tabs, useView } from "../parts/Tabs";

const VIEWS = ["failures", "procedures", "facts"] as const;
const SLOW_POLL_MS = 15_000; // these read every failure or fact

export function MemoryPage() {
  const view = useView(VIEWS);
  const search = useChoices().get("search");
  return (
    <Page title="Memory">
      <Search label="Search failures, procedures, facts and notes" />
      <Tabs names={VIEWS} current={search ? undefined : view} />
      <h2 className="unseen">{search ? "Matches" : view}</h2>
      {search ? (
        <Matches text={search} />
      ) : view === "procedures" ? (
        <Procedures />
      ) : (
        <Memos kind={view} />
      )}
    </Page>
  );
}

function Matches({ text }: { text: string }) {
  const found = useQuery({
    queryKey: ["recall", text],
    queryFn: () => dataOf(api.GET("/api/v1/recall", { params: { query: { text, limit: 50 } } })),
  });
  return (
    <Loaded query={found}>
      {({ results }) => <List memos={results} otherwise="Nothing matches." />}
    </Loaded>
  );
}

function Memos({ kind }: { kind: "failures" | "facts" }) {
  const memos = usePages(
    [kind],
    (after?: number) => dataOf(api.GET(`/api/v1/${kind}`, { params: { query: { after } } })),
    SLOW_POLL_MS,
  );
  return (
    <>
      <Loaded query={memos}>
        {({ pages }) => (
          <List
            memos={pages.flatMap((page) => page.results)}
            otherwise={`No ${kind} are stored.`}
          />
        )}
      </Loaded>
      <More pages={memos} />
    </>
  );
}

function Procedures() {
  const procedures = useProcedures();
  return (
    <>
      <Loaded query={procedures}>
        {({ pages }) =>
          pages[0]?.procedures.length ? (
            pages.flatMap((page) =>
              page.procedures.map((one) => <ProcedureCard key={one.id} procedure={one} />),
            )
          ) : (
            <Empty>There are no procedures. A repair that works is proposed as one.</Empty>
          )
        }
      </Loaded>
      <More pages={procedures} />
    </>
  );
}

function List({ memos, otherwise }: { memos: Recollection[]; otherwise: string }) {
  if (!memos.length) return <Empty>{otherwise}</Empty>;
  return memos.map((memo) => <Memo key={memo.kind + memo.id} memo={memo} />);
}

function Memo({ memo }: { memo: Recollection }) {
  return (
    <article className="card stack">
      <div className="row">
        <span className="tag">{memo.kind}</span>
        <h3>{memo.text}</h3>
      </div>
      <p className="row muted">
        {memo.kind === "failure" && <strong>{plural(memo.times ?? 1, "time")}</strong>}
        {memo.signature && <code>{memo.signature}</code>}
        {memo.run && (
          <Link href={runAddress(memo.run, { task: memo.task })}>
            {memo.run} / {memo.task}
          </Link>
        )}
        {memo.kind === "procedure" && <Link href="/memory?view=procedures">{memo.id}</Link>}
        <span>{moment(memo.at)}</span>
        {memo.until && <span>until {moment(memo.until)}</span>}
        {memo.holds === false && <span className="state warning">does not hold now</span>}
        {!!memo.resolved_by?.length && (
          <span className="state good">resolved by {memo.resolved_by.join(", ")}</span>
        )}
      </p>
      {memo.excerpt && (
        <Code label="Its output" limit={5000}>
          {plainLog(memo.excerpt)}
        </Code>
      )}
    </article>
  );
}
