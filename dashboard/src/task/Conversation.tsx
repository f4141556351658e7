import { keepPreviousData, queryOptions, useQuery } from "@tanstack/react-query";
import { type UIEvent, useRef, useState } from "react";
import { Virtuoso, type VirtuosoHandle } from "react-virtuoso";

import type { Why } from "../api/client";
import { queryClient } from "../api/queries";
import { count, plural } from "../format";
import { Breaks } from "./Breaks";
import { StepCard } from "./StepCard";
import { fetchSteps, pathOf } from "./steps";

const STEPS_A_PAGE = 50;
const STEPS_IN_SIGHT = 15;
const LOADING_HEIGHT = 90;
const NEAR_THE_END = 20;

interface Props {
  why: Why;
  version: number;
}

/** With the step before the page, which says whether an attempt ended in between. */
const startOfPage = (index: number) => Math.max(0, index - (index % STEPS_A_PAGE) - 1);

function pageWith(index: number, { why, version }: Props) {
  const [from, until] = [startOfPage(index), index - (index % STEPS_A_PAGE) + STEPS_A_PAGE];
  return queryOptions({
    queryKey: ["steps", pathOf(why), from, version, Math.min(until, why.step_count ?? 0)],
    queryFn: () => fetchSteps(pathOf(why), from, until),
    staleTime: Infinity,
    gcTime: 5000,
  });
}

/** Only the steps in sight are read and drawn. It opens at the end, and follows from there. */
export default function Conversation(props: Props) {
  const total = props.why.step_count ?? 0;
  const list = useRef<VirtuosoHandle>(null);
  const place = useRef({ top: 0, isFollowing: true });
  const [height, setHeight] = useState(total * LOADING_HEIGHT);
  const toEnd = () => list.current?.scrollToIndex({ index: "LAST", align: "end" });

  // Steps that grow leave the end too, so only a move upwards ends the following.
  function noteScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: UIEvent) {
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    const { top, isFollowing } = place.current;
    place.current = { top: scrollTop, isFollowing: isAtEnd || (isFollowing && scrollTop >= top) };
  }

  /** The steps around it are read first, or their true heights would push it out of sight. */
  async function goTo(index: number) {
    const around = [
      Math.max(0, index - STEPS_IN_SIGHT),
      Math.min(total - 1, index + STEPS_IN_SIGHT),
    ];
    await Promise.all(around.map((near) => queryClient.prefetchQuery(pageWith(near, props))));
    place.current.isFollowing = index === total - 1;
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
        itemContent={(index) => <Row {...props} index={index} />}
      />
    </section>
  );
}

function Row({ index, ...props }: Props & { index: number }) {
  const { why } = props;
  const page = useQuery({ ...pageWith(index, props), placeholderData: keepPreviousData });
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
      {index + 1 === why.step_count && (
        <Breaks why={why} from={step.first_attempt!} until={Infinity} />
      )}
    </div>
  );
}
