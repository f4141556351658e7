import { useQuery } from "@tanstack/react-query";
import { useLayoutEffect, useRef } from "react";

import { api } from "../api/client";
import { bytes, plainLog } from "../format";
import { Code } from "../parts/Code";
import { Loaded } from "../parts/Loaded";

const TAIL_BYTES = 100_000;
const POLL_MS = 500;
const NEAR_THE_END = 40;

interface Props {
  path: { run: string; task: string };
  attempt: number;
  check?: number;
}

export function Log({ path, attempt, check }: Props) {
  const log = useQuery({
    queryKey: ["log", path, attempt, check],
    async queryFn() {
      const params = { path, query: { attempt, check, tail: TAIL_BYTES } };
      const { data, response } = await api.GET("/api/v1/runs/{run}/tasks/{task}/log", {
        params,
        parseAs: "text",
      });
      return {
        text: plainLog(data ?? ""),
        skipped: Number(response.headers.get("X-Offset")),
        isWhole: response.headers.get("X-Last") === "true",
      };
    },
    refetchInterval: ({ state }) => !state.data?.isWhole && POLL_MS,
  });

  const box = useRef<HTMLPreElement>(null);
  const earlierHeight = useRef(0);
  useLayoutEffect(() => {
    const pre = box.current;
    if (!pre) return;
    // Somebody who has scrolled up is reading, so leave them there.
    if (earlierHeight.current - pre.scrollTop - pre.clientHeight < NEAR_THE_END) {
      pre.scrollTo(0, pre.scrollHeight);
    }
    earlierHeight.current = pre.scrollHeight;
  }, [log.data?.text]);

  return (
    <Loaded query={log}>
      {({ text, skipped, isWhole }) => (
        <>
          {skipped > 0 && (
            <p className="muted">
              Without its first {bytes(skipped)}, which <code>agenttrace logs</code> prints.
            </p>
          )}
          {text ? (
            <Code ref={box} label="Log" limit={TAIL_BYTES}>
              {text}
            </Code>
          ) : (
            <p className="muted">{isWhole ? "It printed nothing." : "Nothing printed so far."}</p>
          )}
        </>
      )}
    </Loaded>
  );
}
