import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { Virtuoso, type VirtuosoHandle } from "react-virtuoso";

import { api, dataOf, type TaskPath, type Why } from "../api/client";
import { count, plural } from "../format";
import { Loaded } from "../parts/Loaded";
import { Breaks } from "./Breaks";
import { StepCard } from "./StepCard";

const STEPS_A_PAGE = 50;
const LEADING_STEPS = 4;
const LOADING_HEIGHT = 90;
const FRESH_MS = 60_000;

/** The API ends a page early when its results are large. */
async function fetchSteps(path: TaskPath, from: number, until: number) {
  const steps = [];
  for (let after: number | null | undefined = from; typeof after === "number" && after < until;) {
    const params: { path: TaskPath; query: object } = {
      path,
      query: { after, limit: until - after },
    };
    const page = await dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}/steps", { params }));
    steps.push(...page.steps);
    after = page.next;
  }
  return steps;
}

const pathOf = ({ run, task }: Why) => ({ run, task });

/** Only the steps in sight are read and drawn. It opens at the end, and follows from there. */
export function Conversation({ why, version }: { why: Why; version: number }) {
  const total = why.step_count ?? 0;
  const list = useRef<VirtuosoHandle>(null);
  const [height, setHeight] = useState(total * LOADING_HEIGHT);
  const goTo = (index: number) =>
    list.current?.scrollToIndex({ index, align: index ? "end" : "start" });
  return (
    <section className="conversation stack close" aria-label="Conversation">
      <div className="row spread">
        <h3>{plural(total, "step")}</h3>
        {total > STEPS_A_PAGE && (
          <form
            className="row"
            onSubmit={(event) => {
              event.preventDefault();
              goTo(Number(new FormData(event.currentTarget).get("step")) - 1);
            }}
          >
            <button type="button" onClick={() => goTo(0)}>
              First
            </button>
            <input
              name="step"
              type="number"
              min={1}
              max={total}
              aria-label="Go to step"
              placeholder="Go to"
            />
            <button type="button" onClick={() => goTo(total - 1)}>
              Latest
            </button>
          </form>
        )}
      </div>
      <Virtuoso
        ref={list}
        role="group"
        aria-label="Steps"
        style={{ height: `min(${height}px, max(24rem, 100vh - 26rem))` }}
        totalCount={total}
        totalListHeightChanged={setHeight}
        initialTopMostItemIndex={{ index: "LAST", align: "end" }}
        followOutput
        atBottomThreshold={LOADING_HEIGHT}
        increaseViewportBy={400}
        itemContent={(index) => <Row why={why} index={index} version={version} />}
      />
    </section>
  );
}

function Row({ why, index, version }: { why: Why; index: number; version: number }) {
  const first = index - (index % STEPS_A_PAGE);
  // With the step before the page, which says whether an attempt ended in between.
  const from = Math.max(0, first - 1);
  const page = useQuery({
    queryKey: ["steps", pathOf(why), first, version],
    queryFn: () => fetchSteps(pathOf(why), from, first + STEPS_A_PAGE),
    placeholderData: keepPreviousData,
    staleTime: FRESH_MS,
    gcTime: 5000,
  });
  const [before, step] = [page.data?.[index - from - 1], page.data?.[index - from]];
  if (!step) {
    return (
      <p className="muted" style={{ height: LOADING_HEIGHT }}>
        {page.error?.message ?? `Step ${count(index + 1)}…`}
      </p>
    );
  }
  return (
    <div className="turn stack close">
      <Breaks why={why} from={before?.first_attempt ?? 1} until={step.first_attempt!} />
      <StepCard path={pathOf(why)} step={step} />
      {index + 1 === why.step_count && (
        <Breaks why={why} from={step.first_attempt!} until={Infinity} />
      )}
    </div>
  );
}

/** Those that led to a question or a doubt, as they were when it was first shown. */
export function LastSteps({ why }: { why: Why }) {
  const total = why.step_count ?? 0;
  const from = Math.max(0, total - LEADING_STEPS);
  const steps = useQuery({
    queryKey: ["last steps", pathOf(why), why.attempts.length],
    queryFn: () => fetchSteps(pathOf(why), from, total),
    staleTime: "static",
    gcTime: 0,
  });
  // One in doubt may lie further back.
  const open = why.steps?.filter(({ state }) => state === "begun") ?? [];
  return (
    <Loaded query={steps}>
      {(last) => (
        <>
          {from > 0 && (
            <p className="muted">The last of {plural(total, "step")}. Its page has all.</p>
          )}
          {[...open.filter(({ name }) => !last.some((step) => step.name === name)), ...last]
            .filter(({ kind, state }) => kind !== "ask" || state !== "waiting")
            .map((step) => (
              <StepCard key={step.name} path={pathOf(why)} step={step} />
            ))}
        </>
      )}
    </Loaded>
  );
}
