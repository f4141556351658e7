import { keepPreviousData, queryOptions, useQuery } from "@tanstack/react-query";
import { type UIEvent, useRef, useState } from "react";
import { Virtuoso, type VirtuosoHandle } from "react-virtuoso";

import type { TaskPath, Why } from "../api/client";
import { queryClient } from "../api/queries";
import { count, plural } from "../format";
import { Loading } from "../parts/Loaded";
import { Breaks } from "./Breaks";
import { StepCard } from "./StepCard";
import { fetchSteps, pathOf } from "./steps";

const STEPS_A_PAGE = 50;
const STEPS_IN_SIGHT = 15;
const LOADING_HEIGHT = 90;
const NEAR_THE_END = 20;
const FAR_DOWN = 2 ** 25;

interface Props {
  why: Why;
  version: number;
}

/** The journal as it was at one moment. */
interface Journal {
  path: TaskPath;
  version: number;
  total: number;
}

/** With the step before the page, which says whether an attempt ended in between. */
const startOfPage = (index: number) => Math.max(0, index - (index % STEPS_A_PAGE) - 1);

function pageWith(index: number, { path, version, total }: Journal) {
  const [from, until] = [startOfPage(index), index - (index % STEPS_A_PAGE) + STEPS_A_PAGE];
  return queryOptions({
    queryKey: ["steps", path, from, version, Math.min(until, total)],
    queryFn: () => fetchSteps(path, from, until),
    staleTime: Infinity,
    gcTime: 5000,
  });
}

/** Before they come into sight, or there would be gaps there, whose heights then change. */
function readAround(index: number, journal: Journal) {
  const ends = [
    Math.max(0, index - STEPS_IN_SIGHT),
    Math.min(journal.total - 1, index + STEPS_IN_SIGHT),
  ];
  return Promise.all(ends.map((near) => queryClient.prefetchQuery(pageWith(near, journal))));
}

/** Only the steps in sight are read and drawn. It opens at the end, and follows from there. */
export default function Conversation({ why, version }: Props) {
  const latest = { path: pathOf(why), version, total: why.step_count ?? 0 };
  const { data: journal } = useQuery({
    queryKey: ["steps", latest],
    queryFn: () => readAround(latest.total - 1, latest).then(() => latest),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  return journal ? <Steps why={why} journal={journal} /> : <Loading />;
}

function Steps({ why, journal }: { why: Why; journal: Journal }) {
  const { total } = journal;
  const list = useRef<VirtuosoHandle>(null);
  const place = useRef({ top: 0, isFollowing: true });
  const [height, setHeight] = useState(total * LOADING_HEIGHT);
  const scroller = useRef<HTMLElement | Window>(null);
  const toEnd = () => scroller.current?.scrollTo(0, FAR_DOWN);

  // Steps that grow leave the end too, so only a move upwards ends the following.
  function noteScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: UIEvent) {
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    const { top, isFollowing } = place.current;
    place.current = { top: scrollTop, isFollowing: isAtEnd || (isFollowing && scrollTop >= top) };
  }

  async function goTo(index: number) {
    await readAround(index, journal);
    place.current.isFollowing = index === total - 1;
    scroller.current?.scrollBy(0, -2 * NEAR_THE_END); // or a late scroll event would follow again
    list.current?.scrollToIndex({ index, align: place.current.isFollowing ? "end" : "start" });
  }

  return (
    <section className="conversation stack close" aria-label="Conversation">
      <div className="row spread">
        <h3>{plural(total, "step")}</h3>
        {total > STEPS_IN_SIGHT && (
          <form
            className="row"
            onSubmit={(event) => {
              event.preventDefault();
              void goTo(Number(new FormData(event.currentTarget).get("step")) - 1);
            }}
          >
            <button type="button" onClick={() => void goTo(0)}>
              First
            </button>
            <input
              name="step"
              type="number"
              required
              min={1}
              max={total}
              aria-label="Go to step"
              placeholder="Go to"
            />
            <button type="button" onClick={() => void goTo(total - 1)}>
              Latest
            </button>
          </form>
        )}
      </div>
      <Virtuoso
        ref={list}
        scrollerRef={(element) => void (scroller.current = element)}
        role="group"
        aria-label="Steps"
        style={{ height: `min(${height}px, max(24rem, 100vh - 23rem))` }}
        totalCount={total}
        totalListHeightChanged={(now) => {
          setHeight(now);
          requestAnimationFrame(() => place.current.isFollowing && toEnd());
        }}
        onScroll={noteScroll}
        initialTopMostItemIndex={{ index: "LAST", align: "end" }}
        increaseViewportBy={400}
        itemContent={(index) => <Row why={why} journal={journal} index={index} />}
      />
    </section>
  );
}

function Row({ why, journal, index }: { why: Why; journal: Journal; index: number }) {
  const page = useQuery({ ...pageWith(index, journal), placeholderData: keepPreviousData });
  const place = index - startOfPage(index);
  const [before, step] = [page.data?.[place - 1], page.data?.[place]];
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
      {index + 1 === journal.total && (
        <Breaks why={why} from={step.first_attempt!} until={Infinity} />
      )}
    </div>
  );
}
