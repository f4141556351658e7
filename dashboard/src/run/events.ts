import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useState } from "react";

import { api, dataOf, type Event } from "../api/client";
import { queryClient } from "../api/queries";

const RECONNECT_MS = 1000;
const LISTEN_MS = 60_000; // a connection may die without a word
const SHOW_EVERY_MS = 250;
const EVENTS_A_PAGE = 5000;

/** Every event of a run, kept up to date. Undefined until it has caught up once. */
export function useEvents(run: string, isWanted: boolean) {
  const [shown, setShown] = useState<Event[]>();
  useEffect(() => {
    if (!isWanted) return;
    const events: Event[] = [];
    let leaving = new AbortController();
    let timer: number | undefined;
    let shownCount = 0;

    function show() {
      timer = undefined;
      if (events.length === shownCount) return;
      if (shownCount) void queryClient.invalidateQueries({ queryKey: ["status", run] }, KEEP);
      shownCount = events.length;
      setShown([...events]);
    }

    async function follow(signal: AbortSignal) {
      while (!signal.aborted) {
        try {
          const limited = AbortSignal.any([signal, AbortSignal.timeout(LISTEN_MS)]);
          await catchUp(run, events, limited);
          show();
          await listen(run, events, limited, () => (timer ??= setTimeout(show, SHOW_EVERY_MS)));
        } catch {
          // The page's notice reports an outage, and we go on from the last event.
        }
        // A stream also ends with its run, which a retry can bring back.
        await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      }
    }

    // A browser opens few connections to one host, so a hidden tab gives its stream up.
    function followIfSeen() {
      leaving.abort();
      leaving = new AbortController();
      if (!document.hidden) void follow(leaving.signal);
    }

    followIfSeen();
    document.addEventListener("visibilitychange", followIfSeen);
    return () => {
      document.removeEventListener("visibilitychange", followIfSeen);
      leaving.abort();
      clearTimeout(timer);
    };
  }, [run, isWanted]);
  return isWanted ? shown : undefined;
}

const KEEP = { cancelRefetch: false };

/** Events are numbered from 1 without gaps, so their count says where to go on. */
function append(events: Event[], event: Event) {
  if (event.seq === events.length + 1) events.push(event);
}

async function catchUp(run: string, events: Event[], signal: AbortSignal) {
  for (let more = true; more;) {
    const params = { path: { run }, query: { after: events.length, limit: EVENTS_A_PAGE } };
    // Events hold none of a user's numbers, and are many, so the quicker parser will do.
    const page = await dataOf(
      api.GET("/api/v1/runs/{run}/history", { params, signal, parseAs: "json" }),
    );
    page.events.forEach((event) => append(events, event));
    more = Boolean(page.next);
  }
}

// EventSource cannot send a token.
async function listen(run: string, events: Event[], signal: AbortSignal, onEvent: () => void) {
  const params = { path: { run }, query: { after: events.length } };
  const body = await dataOf(
    api.GET("/api/v1/runs/{run}/events", { params, signal, parseAs: "stream" }),
  );
  await body
    ?.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .pipeTo(
      new WritableStream({
        write({ data }) {
          append(events, JSON.parse(data) as Event);
          onEvent();
        },
      }),
    );
}
