import { useQuery } from "@tanstack/react-query";

import { api, dataOf, type RunSummary } from "../api/client";
import { Definition } from "./Code";
import { Loaded } from "./Loaded";

const SHOWN_ELSEWHERE = ["id", "title", "needs", "approval"];
const FIRST = ["run", "tool", "args", "agent"];

export function useDefinition(run: string, task: string) {
  return useQuery({
    gcTime: 0,
    queryKey: ["definition", run, task],
    queryFn: () =>
      dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/definition", { params: { path: { run, task } } }),
      ),
  });
}

export function TaskDefinition({ run, task }: { run: RunSummary; task: string }) {
  const definition = useDefinition(run.id, task);
  const { workspace, params } = run;
  return (
    <Loaded query={definition}>
      {(fields) => {
        const shown = Object.entries({ ...fields, workspace, params })
          .filter(([name, value]) => !SHOWN_ELSEWHERE.includes(name) && !isBlank(value))
          .sort(([a], [b]) => Number(FIRST.includes(b)) - Number(FIRST.includes(a)));
        return <Definition fields={Object.fromEntries(shown)} />;
      }}
    </Loaded>
  );
}

const isBlank = (value: unknown) =>
  value === null || (typeof value === "object" && !Object.keys(value).length);
