import { useQuery } from "@tanstack/react-query";

import type { Why } from "../api/client";
import { plural } from "../format";
import { Loaded } from "../parts/Loaded";
import { StepCard } from "./StepCard";
import { fetchSteps, pathOf } from "./steps";

const LEADING_STEPS = 4;

/** Those that led to a question or a doubt, as they were when it was first shown. */
export function LastSteps({ why }: { why: Why }) {
  const total = why.step_count ?? 0;
  const from = Math.max(0, total - LEADING_STEPS);
  const steps = useQuery({
    queryKey: ["last steps", pathOf(why), why.attempts.length],
    queryFn: () => fetchSteps(pathOf(why), from, total),
    staleTime: "static",
    gcTime: 0,
  });
  // One in doubt may lie further back.
  const open = why.steps?.filter(({ state }) => state === "begun") ?? [];
  return (
    <Loaded query={steps}>
      {(last) => (
        <>
          {from > 0 && (
            <p className="muted">The last of {plural(total, "step")}. Its page has all.</p>
          )}
          {[...open.filter(({ name }) => !last.some((step) => step.name === name)), ...last]
            .filter(({ kind, state }) => kind !== "ask" || state !== "waiting")
            .map((step) => (
              <StepCard key={step.name} path={pathOf(why)} step={step} />
            ))}
        </>
      )}
    </Loaded>
  );
}
