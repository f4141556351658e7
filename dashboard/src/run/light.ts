import { useQuery } from "@tanstack/react-query";

import { useChoices } from "../address";
import { api, dataOf } from "../api/client";
import { fetchWhy, POLL_MS } from "../api/queries";

/** `version` changes whenever the task may have. */
export function useWhy(run: string, task: string | undefined, version: number) {
  return useQuery({
    queryKey: ["why", run, task, version],
    queryFn: () => fetchWhy({ run, task: task! }),
    enabled: task !== undefined,
    placeholderData: (earlier) => (earlier?.task === task ? earlier : undefined),
    gcTime: 0,
  });
}

/** It reads the whole run, so a large one is asked less often. */
export function useImpact(run: string) {
  const choices = useChoices();
  const task = choices.get("task");
  return useQuery({
    queryKey: ["impact", run, task],
    queryFn: () =>
      dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/impact", {
          params: { path: { run, task: task! } },
        }),
      ),
    refetchInterval: (query) => Math.max(POLL_MS, size(query.state.data)),
    enabled: task !== undefined && choices.get("light") === "impact",
  });
}

const size = (impact?: { affected: string[]; unaffected: string[] }) =>
  impact ? impact.affected.length + impact.unaffected.length : 0;

export type Light = "evidence" | "affected" | "blocker";

/** The tasks to light up: a decision's evidence, or the impact, or else the blockers. */
export function useLights(run: string, version: number) {
  const choices = useChoices();
  const task = choices.get("task");
  const chosen = choices.get("light");
  const why = useWhy(run, task, version).data;
  const impact = useImpact(run).data;
  const lit = (light: Light, tasks: string[] = []) => new Map(tasks.map((id) => [id, light]));

  if (chosen === "impact") return lit("affected", impact?.affected);
  const decision = why?.decisions.find(({ id }) => id === chosen);
  if (!decision) return lit("blocker", why?.blockers);
  return lit(
    "evidence",
    decision.evidence.flatMap((item) => (item.run === run && item.task ? [item.task] : [])),
  );
}
