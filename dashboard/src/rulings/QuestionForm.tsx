import { lazy, use, useState } from "react";

import { api, type Question, type TaskPath } from "../api/client";
import { useCommand, useMay } from "../api/queries";
import { Action, Settled } from "../parts/Action";
import { Value, Words } from "../parts/Code";
import { Fallback } from "../parts/Fallback";
import { notify } from "../parts/Notices";
import { Time } from "../parts/Time";
import { JsonField, jsonIn } from "./JsonField";

const SchemaForm = lazy(() => import("./SchemaForm"));

interface Props {
  path: TaskPath;
  question: Question;
}

export function QuestionForm({ path, question }: Props) {
  return (
    <div className="stack">
      <p className="question">
        <Words>{question.text}</Words>
      </p>
      {question.until && (
        <p className="muted">
          It waits until <Time at={question.until} />.
        </p>
      )}
      {useMay().operate && <Answer path={path} question={question} />}
    </div>
  );
}

function Answer({ path, question }: Props) {
  const schema = question.answer_schema;
  const send = (value: unknown) =>
    api.POST("/api/v1/runs/{run}/tasks/{task}/answer", {
      params: { path },
      body: { key: question.key, question: question.id, value },
    });
  const command = useCommand(send, true);
  const settled = use(Settled);
  const [asJson, setAsJson] = useState(false);
  if (schema?.type === "boolean") {
    return (
      <div className="row">
        <Action primary wakes send={() => send(true)}>
          Yes
        </Action>
        <Action wakes send={() => send(false)}>
          No
        </Action>
      </div>
    );
  }

  const answer = (value: unknown) => (settled ? notify(settled) : command.mutate(value));
  const buttons = (other?: string) => (
    <div className="row">
      <button className="primary" data-rules disabled={command.isPending}>
        Answer
      </button>
      {other && (
        <button type="button" className="link" onClick={() => setAsJson(!asJson)}>
          {other}
        </button>
      )}
    </div>
  );
  const typed = (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        answer(jsonIn(new FormData(event.currentTarget), "answer"));
      }}
    >
      {schema && <Value label="What the answer must fit" value={schema} />}
      <JsonField required name="answer" label="Your answer" />
      {buttons(asJson ? "Use the form" : undefined)}
    </form>
  );
  if (!schema || asJson) return typed;
  return (
    <Fallback otherwise={typed}>
      <SchemaForm schema={schema} onAnswer={answer}>
        {buttons("Type JSON instead")}
      </SchemaForm>
    </Fallback>
  );
}
