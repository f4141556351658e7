import { useMutation } from "@tanstack/react-query";
import { lazy, useRef } from "react";
import { Link, useLocation } from "wouter";

import { runAddress } from "../address";
import { api, ApiError, dataOf, patiently, type PlanFault } from "../api/client";
import { useMay, wakeFleet } from "../api/queries";
import { plural } from "../format";
import { written } from "../parts/Code";
import { Fallback } from "../parts/Fallback";
import { Empty, Trouble } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { Paged } from "../parts/Paged";
import { check, type Parameter, useChecked } from "./checking";
import { type Entries, useEntries } from "./kept";
import type { Editor } from "./PlanEditor";

const PlanEditor = lazy(() => import("./PlanEditor"));

const NO_FAULTS: PlanFault[] = [];
const LABELS: Record<string, string> = { id: "Run id", workspace: "Workspace", goal: "Goal" };

type Change = ReturnType<typeof useEntries>[1];

class IdTaken extends Error {}

export function NewRunPage() {
  return (
    <Page title="Start a run">
      {useMay().plan ? <PlanForm /> : <Empty>A viewer cannot start runs.</Empty>}
    </Page>
  );
}

async function startRun({ plan, params: typed, ...entries }: Entries) {
  if (!plan.trim()) throw new Error("Write a plan first, or have one drafted from a goal.");
  const [id, workspace] = [entries.id.trim() || null, entries.workspace.trim() || null];
  // The API would attach to a run that has the same plan, and that would look like a new success.
  if (id && (await exists(id))) throw new IdTaken(id);
  const { parameters = [], isCarried } = await check(plan);
  if (isCarried)
    throw new Error("This page cannot send a carried plan's files. Use agenttrace run.");
  const params = Object.fromEntries(
    parameters.flatMap(({ name }) =>
      Object.hasOwn(typed, name) && typed[name] ? [[name, typed[name]]] : [],
    ),
  );
  await wakeFleet();
  return dataOf(
    api.POST("/api/v1/runs", { body: { plan, params, id, workspace }, ...patiently() }),
  );
}

const exists = (run: string) =>
  api.GET("/api/v1/runs/{run}", { params: { path: { run } } }).then(
    (answer) => Object.hasOwn(answer.data ?? {}, "seq"),
    () => false,
  );

function PlanForm() {
  const [entries, change] = useEntries();
  const { checked, parameters } = useChecked(entries.plan);
  const editor = useRef<Editor>(null);
  const [, navigate] = useLocation();
  const start = useMutation({
    mutationFn: startRun,
    onSuccess: (run) => navigate(runAddress(run.id)),
  });
  const error = start.variables === entries ? start.error : null;
  const refused = error instanceof ApiError ? error.problem.faults : undefined;
  const faults = refused?.length ? refused : (checked?.faults ?? NO_FAULTS);
  const field = (name: "workspace" | "id", placeholder: string) => (
    <label>
      {LABELS[name]}
      <input
        value={entries[name]}
        placeholder={placeholder}
        onChange={({ target: { value } }) => change(() => ({ [name]: value }))}
      />
    </label>
  );
  return (
    <>
      <GoalForm entries={entries} change={change} />
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          start.mutate(entries);
        }}
      >
        <div className="row spread">
          <h2>Plan, in YAML or JSON</h2>
          {entries.replaced && (
            <button
              type="button"
              onClick={() => change(({ plan, replaced }) => ({ plan: replaced, replaced: plan }))}
            >
              Swap with the plan before
            </button>
          )}
        </div>
        <div className="editor">
          <Fallback otherwise={<Empty>The editor could not be loaded. Reload the page.</Empty>}>
            <PlanEditor
              ref={editor}
              text={entries.plan}
              faults={faults}
              onChange={(plan) => plan !== entries.plan && change(() => ({ plan }))}
            />
          </Fallback>
        </div>
        <div className="columns">
          {field("workspace", "An absolute path, else a new folder")}
          {field("id", "Made from the plan's name")}
          {parameters.map((parameter) => (
            <ParameterField key={parameter.name} {...{ parameter, entries, change }} />
          ))}
        </div>
        <div className="row">
          <button className="primary" disabled={start.isPending}>
            {start.isPending ? "Starting…" : "Start"}
          </button>
        </div>
        {faults.length > 0 && (
          <Faults faults={faults} onChoose={(line) => editor.current?.goTo(line)} />
        )}
        {!refused?.length && <Refusal error={error} />}
      </form>
    </>
  );
}

function ParameterField(props: { parameter: Parameter; entries: Entries; change: Change }) {
  const { name, type = "string", description, default: usual = null } = props.parameter;
  const { params } = props.entries;
  return (
    <label>
      <span className="strong">
        {name} {usual === null && <span className="tag">required</span>}
        {type !== "string" && <span className="tag">{type}</span>}
      </span>
      <input
        required={usual === null}
        placeholder={
          typeof usual === "string" ? usual : usual === null ? undefined : written(usual)
        }
        value={Object.hasOwn(params, name) ? params[name] : ""}
        onChange={({ target: { value } }) =>
          props.change((now) => ({ params: { ...now.params, [name]: value } }))
        }
      />
      {description && <span className="muted">{description}</span>}
    </label>
  );
}

function GoalForm({ entries, change }: { entries: Entries; change: Change }) {
  const draft = useMutation({
    mutationFn: (goal: string) =>
      dataOf(api.POST("/api/v1/drafts", { body: { goal }, ...patiently() })),
    onSuccess: ({ text }) =>
      change(({ plan, replaced }) => ({ plan: text, replaced: plan.trim() ? plan : replaced })),
  });
  return (
    <form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        draft.mutate(entries.goal);
      }}
    >
      <div className="row bottom">
        <label className="grow">
          Goal
          <input
            required
            placeholder="Test the library and build it"
            value={entries.goal}
            onChange={({ target: { value } }) => change(() => ({ goal: value }))}
          />
        </label>
        <button disabled={draft.isPending}>{draft.isPending ? "Asking…" : "Draft a plan"}</button>
      </div>
      <p className="muted">A model writes the plan below. Its commands will wait for approval.</p>
      <Refusal error={draft.error} />
    </form>
  );
}

/** In the names of the form's fields. */
function Refusal({ error }: { error: Error | null }) {
  if (error instanceof IdTaken) {
    return (
      <p className="notice bad" role="alert">
        <Link href={runAddress(error.message)}>The run {error.message}</Link> exists already, so
        nothing was started. Give another id, or none.
      </p>
    );
  }
  const fields = Object.entries((error instanceof ApiError && error.problem.fields) || {});
  const said = fields.map(([where, fault]) => {
    const name = where.split(".")[1] ?? where;
    return `${LABELS[name] ?? name}: ${fault.replace("Value error, ", "")}`;
  });
  return <Trouble error={said.length ? new Error(said.join("\n")) : error} />;
}

function Faults({ faults, onChoose }: { faults: PlanFault[]; onChoose: (line: number) => void }) {
  return (
    <div className="notice bad stack" role="alert">
      <strong>The plan has {plural(faults.length, "fault")}.</strong>
      <Paged items={faults} first={10}>
        {(shown) =>
          shown.map(({ line, where, message }, index) => (
            <p key={index}>
              {line && (
                <button type="button" className="link" onClick={() => onChoose(line)}>
                  Line {line}
                </button>
              )}{" "}
              {where && `${where}: `}
              {message.replace(/; pass --param .*/, "")}
            </p>
          ))
        }
      </Paged>
    </div>
  );
}
