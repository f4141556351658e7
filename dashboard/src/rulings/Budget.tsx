import { api, type Attention } from "../api/client";
import { Action } from "../parts/Action";

interface Props {
  run: string;
  /** The task that has the budget, unless the run has it. */
  task?: string | null;
  budget: NonNullable<Attention["budget"]>;
}

const LIMITS = { cost: "Cost", tokens: "Tokens" } as const;

export function RaiseBudget({ run, task, budget }: Props) {
  const names = (["cost", "tokens"] as const).filter((name) => budget[name] !== null);
  function send(form: FormData) {
    // Only what was changed, so that another operator's change to the other limit stays.
    const limits = names
      .map((name) => [name, Number(form.get(name))] as const)
      .filter(([name, limit]) => limit !== budget[name]);
    if (!limits.length)
      throw new Error("The limits are the same as before, so nothing has changed.");
    const body = { task, ...Object.fromEntries(limits) };
    return api.POST("/api/v1/runs/{run}/budget", { params: { path: { run } }, body });
  }
  return (
    <Action
      primary
      wakes
      question={`How much may ${task ? `the task ${task}` : `the run ${run}`} spend in all, with what it has spent?`}
      send={send}
      fields={names.map((name) => (
        <label key={name + budget[name]}>
          {LIMITS[name]}
          <input
            name={name}
            type="number"
            required
            min={0}
            step={name === "cost" ? "any" : 1}
            defaultValue={budget[name]!}
          />
        </label>
      ))}
    >
      Raise the budget
    </Action>
  );
}
