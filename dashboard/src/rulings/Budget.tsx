import { api, type Attention } from "../api/client";
import { Action } from "../parts/Action";
import { NumberInput } from "./NumberInput";

interface Props {
  run: string;
  /** The task that has the budget, unless the run has it. */
  task?: string | null;
  budget: NonNullable<Attention["budget"]>;
}

const LIMITS = { cost: "Cost", tokens: "Tokens" } as const;

const plain = (amount: number) =>
  amount.toLocaleString("en", { useGrouping: false, maximumFractionDigits: 9 });

export function RaiseBudget({ run, task, budget }: Props) {
  const names = (["cost", "tokens"] as const).filter((name) => budget[name] !== null);
  const { cost = 0, input_tokens = 0, output_tokens = 0 } = budget.usage;
  const used = { cost, tokens: input_tokens + output_tokens };
  function send(form: FormData) {
    const limits = names.map((name) => [name, Number(form.get(name))] as const);
    for (const [name, limit] of limits) {
      if (limit <= used[name])
        throw new Error(
          `${LIMITS[name]} must be more than the ${plain(used[name])} that are spent.`,
        );
    }
    const seen = { cost: budget.cost, tokens: budget.tokens };
    const body = { task, seen, ...Object.fromEntries(limits) };
    return api.POST("/api/v1/runs/{run}/budget", { params: { path: { run } }, body });
  }
  return (
    <Action
      primary
      wakes
      question={`How much may ${task ? `the task ${task}` : `the run ${run}`} spend in all, with what it has spent?`}
      send={send}
      fields={names.map((name) => (
        <label key={name}>
          {LIMITS[name]}
          <NumberInput
            name={name}
            required
            isWhole={name === "tokens"}
            defaultValue={plain(budget[name]!)}
          />
        </label>
      ))}
    >
      Raise the budget
    </Action>
  );
}
