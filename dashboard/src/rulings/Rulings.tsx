import { api, type Attention, type RunSummary } from "../api/client";
import { useMay } from "../api/queries";
import { Action } from "../parts/Action";
import { useDefinition } from "../parts/TaskDefinition";
import { RaiseBudget } from "./Budget";
import { JsonField, jsonIn } from "./JsonField";
import { QuestionForm } from "./QuestionForm";

interface Props {
  run: RunSummary;
  item: Attention;
}

/** What one ruling is about. When that changes, it is another ruling. */
export function subjectOf({ task, seq, questions, budget, budget_of }: Attention) {
  const [question] = questions ?? [];
  if (question) return question.id!;
  return budget ? `budget ${budget_of ?? ""} ${budget.cost} ${budget.tokens}` : `${task} ${seq}`;
}

/** A task may ask several questions at once, and each is answered by itself. */
export const oneByOne = (item: Attention): Attention[] =>
  item.questions?.length ? item.questions.map((one) => ({ ...item, questions: [one] })) : [item];

/** What an operator can say about a task that will not move by itself. */
export function Rulings({ run, item }: Props) {
  const [question] = item.questions ?? [];
  const mayOperate = useMay().operate;
  if (question) return <QuestionForm path={{ run: run.id, task: item.task }} question={question} />;
  if (!mayOperate) return null;
  const takes = (ruling: string) => item.rulings?.includes(ruling);
  return (
    <div className="row">
      {item.budget && <RaiseBudget run={run.id} task={item.budget_of} budget={item.budget} />}
      {takes("approve") && <Held run={run} item={item} />}
      {takes("retry") && <Retry run={run} item={item} />}
      {takes("resolve") &&
        (item.state === "uncertain" ? (
          <Uncertain run={run} item={item} />
        ) : (
          <UndoneByHand run={run} item={item} />
        ))}
    </div>
  );
}

/** With what was read, so that the API refuses it if the task has moved since. */
const orderFor = <Said,>({ run, item }: Props, said: Said) => ({
  params: { path: { run: run.id, task: item.task } },
  body: { attempt: item.attempt, seq: item.seq, ...said },
});

function Held(props: Props) {
  const isShown = useDefinition(props.run.id, props.item.task).data !== undefined;
  return (
    <>
      <Action
        primary
        wakes
        disabled={!isShown}
        send={() => api.POST("/api/v1/runs/{run}/tasks/{task}/approve", orderFor(props, {}))}
      >
        Approve
      </Action>
      <Action
        wakes
        question={`Reject ${props.item.task}? It fails without being run.`}
        fields={
          <label>
            Reason, if you like
            <input name="reason" maxLength={1000} />
          </label>
        }
        send={(form) =>
          api.POST(
            "/api/v1/runs/{run}/tasks/{task}/reject",
            orderFor(props, { reason: form.get("reason") as string }),
          )
        }
      >
        Reject
      </Action>
    </>
  );
}

function Uncertain(props: Props) {
  const { task, open_effects, if_done, if_absent } = props.item;
  const key = open_effects?.[0];
  const effect = key === undefined ? `the effect of ${task}` : `the effect “${key}” of ${task}`;
  const resolve = (done: boolean, result?: unknown) =>
    api.POST("/api/v1/runs/{run}/tasks/{task}/resolve", orderFor(props, { done, key, result }));
  return (
    <>
      <Action
        wakes
        question={`Record that ${effect} happened? ${if_done ?? ""}`}
        fields={<JsonField name="result" label="What it returned, if anything needs that" />}
        send={(form) => resolve(true, jsonIn(form, "result"))}
      >
        It happened
      </Action>
      <Action
        wakes
        question={`Record that ${effect} did not happen? ${if_absent ?? ""}`}
        send={() => resolve(false)}
      >
        It did not happen
      </Action>
    </>
  );
}

function UndoneByHand(props: Props) {
  return (
    <Action
      wakes
      question={`Record that you have done the work of ${props.item.task} yourself? It is not run.`}
      send={() =>
        api.POST("/api/v1/runs/{run}/tasks/{task}/resolve", orderFor(props, { done: true }))
      }
    >
      I undid it by hand
    </Action>
  );
}

function Retry(props: Props) {
  const { task, needs_permit: again, changed_protected } = props.item;
  const repeats = again ? `${task} may have had its external effect. Run it again?` : undefined;
  const retry = (accept_protected: boolean) => () =>
    api.POST("/api/v1/runs/{run}/tasks/{task}/retry", orderFor(props, { again, accept_protected }));
  const accepts = `From now on ${task} is held to its protected files as they are now, changes and all.`;
  return (
    <>
      <Action wakes question={repeats} send={retry(false)}>
        Retry
      </Action>
      {changed_protected && (
        <Action wakes question={`${accepts} ${repeats ?? "Run it again?"}`} send={retry(true)}>
          Accept the changed files and retry
        </Action>
      )}
    </>
  );
}
