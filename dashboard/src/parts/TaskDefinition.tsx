import { useQuery } from "@tanstack/react-query";

import { api, dataOf } from "../api/client";
import { Definition } from "./Code";
import { Loaded } from "./Loaded";

const SHOWN_ELSEWHERE = ["id", "title", "needs", "approval"];
const FIRST = ["run", "tool", "args", "agent"];

export function TaskDefinition({ run, task }: { run: string; task: string }) {
  const definition = useQuery({
    queryKey: ["definition", run, task],
    queryFn: () =>
      dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/definition", { params: { path: { run, task } } }),
      ),
  });
  return (
    <Loaded query={definition}>
      {(fields) => {
        const shown = Object.entries(fields)
          .filter(([name, value]) => !SHOWN_ELSEWHERE.includes(name) && !isBlank(value))
          .sort(([a], [b]) => Number(FIRST.includes(b)) - Number(FIRST.includes(a)));
        return <Definition fields={Object.fromEntries(shown)} />;
      }}
    </Loaded>
  );
}

const isBlank = (value: unknown) => ["null", "[]", "{}"].includes(JSON.stringify(value));
