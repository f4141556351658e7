import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";

import { useChoices } from "../address";
import { api, dataOf, type Procedure, type Recollection } from "../api/client";
import { POLL_MS, usePages } from "../api/queries";
import { plainLog, plural } from "../format";
import { Code, Words } from "../parts/Code";
import { OriginLink, ProcedureLinks } from "../parts/Links";
import { Empty, Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { More, MorePages } from "../parts/Paged";
import { Search } from "../parts/Search";
import { useSteady } from "../parts/steady";
import { Tabs, useView } from "../parts/Tabs";
import { Time } from "../parts/Time";
import { ProcedureCard, procedureKey } from "../rulings/ProcedureCard";

const VIEWS = ["failures", "procedures", "facts"] as const;
const SLOW_POLL_MS = 15_000; // these read every failure or fact
const MATCHES = { first: 50, most: 200 };

export function MemoryPage() {
  const view = useView(VIEWS);
  const choices = useChoices();
  const [search, procedure] = [choices.get("search"), choices.get("procedure")];
  return (
    <Page title="Memory">
      <Search label="Search by words, a signature or a run" />
      <Tabs names={VIEWS} current={search ? undefined : view} />
      <h2 className="unseen">{search ? "Matches" : view}</h2>
      {search ? (
        <Matches key={search} text={search} />
      ) : view !== "procedures" ? (
        <Memos kind={view} />
      ) : procedure ? (
        <OneProcedure key={procedure} id={procedure} />
      ) : (
        <AllProcedures />
      )}
    </Page>
  );
}

function Matches({ text }: { text: string }) {
  const [limit, setLimit] = useState(MATCHES.first);
  const found = useQuery({
    queryKey: ["recall", text, limit],
    queryFn: () => dataOf(api.GET("/api/v1/recall", { params: { query: { text, limit } } })),
    placeholderData: (earlier) => earlier,
  });
  return (
    <Loaded query={found}>
      {({ results, warning }) => (
        <>
          {warning && <p className="notice">{warning}</p>}
          <List memos={results} otherwise="Nothing matches." />
          {results.length === MATCHES.most ? (
            <p className="muted">These are the best {MATCHES.most}. Add a word to narrow them.</p>
          ) : (
            <More
              left={results.length < limit ? 0 : Infinity}
              onClick={() => setLimit(MATCHES.most)}
            />
          )}
        </>
      )}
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
      <MorePages pages={memos} />
    </>
  );
}

function AllProcedures() {
  const procedures = usePages(["procedures"], (after?: string) =>
    dataOf(api.GET("/api/v1/procedures", { params: { query: { after } } })),
  );
  return (
    <>
      <Loaded query={procedures}>
        {({ pages }) => <Procedures listed={pages.flatMap((page) => page.procedures)} />}
      </Loaded>
      <MorePages pages={procedures} />
    </>
  );
}

function OneProcedure({ id }: { id: string }) {
  const params = { path: { procedure: id } };
  const procedure = useQuery({
    queryKey: ["procedure", id],
    queryFn: () => dataOf(api.GET("/api/v1/procedures/{procedure}", { params })),
    refetchInterval: POLL_MS,
  });
  return (
    <>
      <Loaded query={procedure}>{(one) => <Procedures listed={[one]} />}</Loaded>
      <Link href="/memory?view=procedures">All procedures</Link>
    </>
  );
}

function Procedures({ listed }: { listed: Procedure[] }) {
  const { places } = useSteady(listed, procedureKey);
  if (!places.length)
    return <Empty>There are no procedures. A repair that works is proposed as one.</Empty>;
  return places.map(({ key, item }) => (
    <ProcedureCard
      key={key}
      procedure={item}
      settled={
        listed.some(({ id, version }) => id === item.id && version !== item.version)
          ? "replaced"
          : undefined
      }
    />
  ));
}

function List({ memos, otherwise }: { memos: Recollection[]; otherwise: string }) {
  if (!memos.length) return <Empty>{otherwise}</Empty>;
  return memos.map((memo) => <Memo key={memo.kind + memo.id + memo.at} memo={memo} />);
}

function Memo({ memo }: { memo: Recollection }) {
  return (
    <article className="card stack">
      <div className="row">
        <span className="tag">{memo.kind}</span>
        <h3>
          <Words>{memo.headline ?? memo.text}</Words>
        </h3>
        {memo.kind === "failure" && <Fate memo={memo} />}
      </div>
      <p className="row muted">
        {memo.kind === "failure" && <strong>{plural(memo.times ?? 1, "time")}</strong>}
        {memo.headline && <Words>{memo.text}</Words>}
        {memo.signature && <code>{memo.signature}</code>}
        {memo.run && <OriginLink run={memo.run} task={memo.task} pruned={memo.pruned} />}
        {memo.kind === "procedure" && <ProcedureLinks ids={[memo.id]} />}
        <Time at={memo.at} />
        {memo.until && (
          <span>
            until <Time at={memo.until} />
          </span>
        )}
        {memo.holds === false && <span className="state warning">does not hold now</span>}
      </p>
      {!memo.mended_by?.length && !!memo.resolved_by?.length && (
        <p className="muted">
          Another time, <ProcedureLinks ids={memo.resolved_by} /> mended it.
        </p>
      )}
      {memo.excerpt && <Code label="Its output">{plainLog(memo.excerpt)}</Code>}
    </article>
  );
}

/** Of this very failure, whatever became of others with its signature. */
function Fate({ memo: { mended_by, task_state, pruned } }: { memo: Recollection }) {
  if (mended_by?.length) {
    return (
      <span className="state good">
        resolved by <ProcedureLinks ids={mended_by} />
      </span>
    );
  }
  if (task_state === "verified") return <span className="state quiet">verified later</span>;
  return !pruned && <span className="state bad">unresolved</span>;
}
