import { useQuery } from "@tanstack/react-query";
import { useId } from "react";

import { api, dataOf, type TaskPath } from "../api/client";
import { parseExactly } from "../api/json";
import { fetchTask } from "../api/queries";
import { Code, Value } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { Loaded } from "../parts/Loaded";
import { Paged } from "../parts/Paged";

const MOST_LAID_OUT = 1_000_000; // characters
const RESULTS_SHOWN = 5;

/** Nothing for a task that has returned nothing. */
export function Result({ path, title }: { path: TaskPath; title: string }) {
  const result = useQuery({
    queryKey: ["result", path, useId()],
    async queryFn() {
      const text = await dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/result", { params: { path }, parseAs: "text" }),
      );
      return text.length > MOST_LAID_OUT ? { text } : { value: parseExactly(text) };
    },
    gcTime: 0,
  });
  return (
    <Loaded query={result}>
      {({ text, value }) =>
        value !== null && (
          <>
            <h3>{title}</h3>
            {text ? <Code label={title}>{text}</Code> : <Value label={title} value={value} />}
          </>
        )
      }
    </Loaded>
  );
}

/** The results of a task's prerequisites, which it may act on. */
export function Given({ path }: { path: TaskPath }) {
  const needs = useQuery({ queryKey: ["needs of", path], queryFn: () => fetchTask(path) }).data
    ?.needs;
  if (!needs?.length) return null;
  return (
    <Fold title="The results that it is given">
      <Paged items={needs} first={RESULTS_SHOWN}>
        {(shown) =>
          shown.map((task) => <Result key={task} path={{ ...path, task }} title={task} />)
        }
      </Paged>
    </Fold>
  );
}
