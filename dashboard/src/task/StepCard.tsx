import { useQuery } from "@tanstack/react-query";
import { Bot, Cog, GitFork, Hand, Hourglass, Mail, Wrench } from "lucide-react";
import { Link } from "wouter";

import { runAddress } from "../address";
import { api, dataOf, type Step, type TaskPath } from "../api/client";
import { isJson } from "../api/json";
import { bytes, duration, spent } from "../format";
import { Code, Field, Value, Words } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { Loaded } from "../parts/Loaded";
import { State } from "../parts/State";
import { Time } from "../parts/Time";
import { replyIn, type Role, roleOf } from "./replies";

const KEPT_CHARACTERS = 400; // of a step's arguments
const CHARACTERS_A_PAGE = 2000;

const LOOKS = {
  model: [Bot, "Model"],
  tool: [Wrench, "Tool"],
  upkeep: [Cog, "Record"],
  ask: [Hand, "Question"],
  sleep: [Hourglass, "Sleep"],
  wait_for: [Mail, "Signal"],
  call: [GitFork, "Child"],
} as const;

interface Props {
  path: TaskPath;
  step: Step;
}

export function StepCard({ path, step }: Props) {
  const role = roleOf(step);
  const [Icon, name] = LOOKS[role];
  const facts = [step.model, step.ms && duration(step.ms), spent(step.usage)].filter(Boolean);
  return (
    <div className={`step ${role} stack close`} role="group" aria-label={`${name} ${step.name}`}>
      <div className="row">
        <strong>
          <Icon /> {name}
        </strong>
        <code>{step.name}</code>
        {step.effect === "external" && <span className="tag">external</span>}
        {step.state !== "done" && <State state={step.state} />}
        <span className="muted when">
          <Time at={step.at} />
          {facts.map((fact) => ` · ${fact}`)}
        </span>
      </div>
      {role === "ask" && <Asked step={step} />}
      {(role === "tool" || role === "call") && step.arguments && <Arguments step={step} />}
      {step.children && (
        <Link href={runAddress(path.run, { view: "tasks", find: step.children, task: path.task })}>
          Its children
        </Link>
      )}
      {step.state === "done" && <Outcome path={path} step={step} role={role} />}
      {step.error && (
        <p className="notice bad">
          <Words>{step.error}</Words>
        </p>
      )}
      {step.observed && (
        <p className="muted">
          <Words>{step.observed}</Words>
          {step.attempt > step.first_attempt! && `, in attempt ${step.attempt}`}
        </p>
      )}
    </div>
  );
}

function Asked({ step: { arguments: text = "" } }: { step: Step }) {
  return (
    <p>
      <Words>{isJson(text) ? String(JSON.parse(text)) : `${text.slice(1)}…`}</Words>
    </p>
  );
}

function Arguments({ step: { arguments: text = "" } }: { step: Step }) {
  return (
    <Field name="with">
      <Code label="Arguments">{text}</Code>
      {[...text].length >= KEPT_CHARACTERS && (
        <p className="muted">Only their first {KEPT_CHARACTERS} characters are recorded.</p>
      )}
    </Field>
  );
}

function Outcome({ path, step, role }: Props & { role: Role }) {
  if (role === "upkeep" || (step.has_result && step.result === null)) return null;
  if (step.has_result) return <Result role={role} result={step.result} />;
  return (
    <Fold title={`Its result, of ${bytes(step.result_bytes ?? 0)}`}>
      <LargeResult path={path} step={step} role={role} />
    </Fold>
  );
}

function LargeResult({ path, step, role }: Props & { role: Role }) {
  // A bare key also finds the later steps that have it.
  const query = { key: step.name, limit: 1 };
  const whole = useQuery({
    queryKey: ["step", path, step.name, step.at],
    queryFn: () =>
      dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}/steps", { params: { path, query } })),
    staleTime: "static",
  });
  return (
    <Loaded query={whole}>{({ steps }) => <Result role={role} result={steps[0]?.result} />}</Loaded>
  );
}

function Result({ role, result }: { role: Role; result: unknown }) {
  const value = <Value label="Result" value={result} page={CHARACTERS_A_PAGE} />;
  if (role === "ask" && typeof result === "boolean") {
    return <span className={`state ${result ? "good" : "bad"}`}>{result ? "Yes" : "No"}</span>;
  }
  if (role !== "model") return <Field name={role === "ask" ? "answer" : "gave"}>{value}</Field>;
  const { text, calls } = replyIn(result);
  if (!text && !calls.length) return value;
  return (
    <>
      {text && (
        <p>
          <Words>{text}</Words>
        </p>
      )}
      {calls.length > 0 && (
        <p>
          Calls <code>{calls.join(", ")}</code>
        </p>
      )}
      {text !== result && <Fold title="As recorded">{value}</Fold>}
    </>
  );
}
