import { useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";

import { api, ApiError, dataOf, patiently, type PlanFault } from "../api/client";

const RESTING_MS = 500;

export interface Parameter {
  name: string;
  type?: string;
  default?: unknown;
  description?: string;
}

interface Checked {
  plan: string;
  faults: PlanFault[];
  /** Unknown while the plan has faults. */
  parameters?: Parameter[];
  isCarried?: boolean;
}

/** Its tools are left to the start, since the workers that have them may not be up yet. */
export async function check(plan: string): Promise<Checked> {
  try {
    const body = { plan, with_tools: false };
    const valid = await dataOf(api.POST("/api/v1/validation", { body, ...patiently() }));
    const parameters = Object.entries(valid.plan.params ?? {}).map(([name, declared]) =>
      declared && typeof declared === "object"
        ? { name, ...(declared as object) }
        : { name, default: declared as unknown },
    );
    return { plan, faults: [], parameters, isCarried: valid.plan.files === "carried" };
  } catch (error) {
    const faults = error instanceof ApiError ? error.problem.faults : undefined;
    if (!faults?.length) throw error;
    return { plan, faults };
  }
}

/** What the API says of a plan once the typing rests. */
export function useChecked(plan: string) {
  const [rested, setRested] = useState(plan);
  useEffect(() => {
    const timer = setTimeout(() => setRested(plan), RESTING_MS);
    return () => clearTimeout(timer);
  }, [plan]);
  const { data } = useQuery({
    queryKey: ["check", rested],
    queryFn: () => (rested.trim() ? check(rested) : { plan: rested, faults: [], parameters: [] }),
    placeholderData: (earlier) => earlier,
    gcTime: 0,
  });
  const [parameters, setParameters] = useState<Parameter[]>([]);
  if (data?.parameters && data.parameters !== parameters) setParameters(data.parameters);
  return { checked: data, parameters };
}
