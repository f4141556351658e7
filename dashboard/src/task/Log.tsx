import { useQuery } from "@tanstack/react-query";
import { useLayoutEffect, useRef } from "react";

import { api, type TaskPath } from "../api/client";
import { useCommand } from "../api/queries";
import { bytes, plainLog } from "../format";
import { Code } from "../parts/Code";
import { download } from "../parts/download";
import { Loaded } from "../parts/Loaded";

const TAIL_BYTES = 100_000;
const POLL_MS = 500;
const NEAR_THE_END = 40;
const ROUTE = "/api/v1/runs/{run}/tasks/{task}/log";
export const CHECKS_UNDER_WAY = 0;

interface Props {
  path: TaskPath;
  attempt: number;
  check?: number;
  /** Changes if there is another log under the same numbers, as after a task was checked again. */
  version?: string | null;
}

export function Log({ path, attempt, check, version }: Props) {
  const log = useQuery({
    queryKey: ["log", path, attempt, check, version],
    async queryFn() {
      const params = { path, query: { attempt, check, tail: TAIL_BYTES } };
      const { data, response } = await api.GET(ROUTE, { params, parseAs: "text" });
      return {
        text: plainLog(data ?? ""),
        skipped: Number(response.headers.get("X-Offset")),
        isWhole: response.headers.get("X-Last") === "true",
      };
    },
    refetchInterval: ({ state }) => !state.data?.isWhole && POLL_MS,
    gcTime: 0,
  });
  const save = useCommand(async () => {
    const pieces: Blob[] = [];
    for (let offset = 0; ; offset += pieces.at(-1)!.size) {
      const params = { path, query: { attempt, check, offset } };
      const { data } = await api.GET(ROUTE, { params, parseAs: "blob" });
      if (!data?.size) return download(`${path.task}.log`, pieces);
      pieces.push(data);
    }
  });
  return (
    <Loaded query={log}>
      {({ text, skipped, isWhole }) => (
        <>
          {skipped > 0 && (
            <p className="muted">
              Without its first {bytes(skipped)}.{" "}
              <button className="link" disabled={save.isPending} onClick={() => save.mutate()}>
                Download all of it
              </button>
            </p>
          )}
          {text ? (
            <Tail label={check === undefined ? "Log" : "The check's log"} text={text} />
          ) : (
            <p className="muted">{isWhole ? "It printed nothing." : "Nothing printed so far."}</p>
          )}
        </>
      )}
    </Loaded>
  );
}

/** Text that grows, with its end in sight. */
export function Tail({ label, text }: { label: string; text: string }) {
  const box = useRef<HTMLPreElement>(null);
  const earlierHeight = useRef(0);
  useLayoutEffect(() => {
    const pre = box.current!;
    // Somebody who has scrolled up is reading, so leave them there.
    if (earlierHeight.current - pre.scrollTop - pre.clientHeight < NEAR_THE_END) {
      pre.scrollTo(0, pre.scrollHeight);
    }
    earlierHeight.current = pre.scrollHeight;
  }, [text]);
  return (
    <Code ref={box} label={label} page={Infinity}>
      {text}
    </Code>
  );
}
