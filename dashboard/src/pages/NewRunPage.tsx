import { useMutation } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { useLocation } from "wouter";

import { runAddress } from "../address";
import { api, ApiError, dataOf } from "../api/client";
import { useMay, wakeFleet } from "../api/queries";
import { plural } from "../format";
import { Empty, Trouble } from "../parts/Loaded";
import { Page } from "../parts/Page";

const EXAMPLE = `tasks:
  - id: greet
    effect: idempotent
    run: echo hello > greeting.txt
    verify: {file: greeting.txt, contains: hello}`;

export function NewRunPage() {
  return (
    <Page title="Start a run">
      {useMay().plan ? <PlanForm /> : <Empty>A viewer cannot start runs.</Empty>}
    </Page>
  );
}

function PlanForm() {
  const [plan, setPlan] = useState("");
  const editor = useRef<HTMLTextAreaElement>(null);
  const [, navigate] = useLocation();
  const start = useMutation({
    async mutationFn(form: FormData) {
      const text = (name: string) => (form.get(name) as string).trim();
      const params = readParameters(text("params"));
      await wakeFleet();
      const body = { plan, params, id: text("id") || null, workspace: text("workspace") || null };
      return dataOf(api.POST("/api/v1/runs", { body }));
    },
    onSuccess: (run) => navigate(runAddress(run.id)),
  });

  function selectLine(line: number) {
    const lines = plan.split("\n");
    const from = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    editor.current?.setSelectionRange(from, from + (lines[line - 1]?.length ?? 0));
    editor.current?.focus();
  }

  return (
    <>
      <GoalForm onDraft={setPlan} />
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          start.mutate(new FormData(event.currentTarget));
        }}
      >
        <label>
          Plan, in YAML or JSON
          <textarea
            ref={editor}
            name="plan"
            required
            rows={14}
            spellCheck={false}
            placeholder={EXAMPLE}
            value={plan}
            onChange={(event) => setPlan(event.target.value)}
          />
        </label>
        <Faults
          error={start.error}
          plan={(start.variables?.get("plan") as string | undefined) ?? ""}
          onChoose={selectLine}
        />
        <div className="columns">
          <label>
            Workspace
            <input name="workspace" placeholder="An absolute path, else a new folder" />
          </label>
          <label>
            Run id
            <input name="id" placeholder="Made from the plan's name" />
          </label>
          <label>
            Parameters
            <textarea name="params" rows={2} placeholder="version=1.5" />
          </label>
        </div>
        <div className="row">
          <button className="primary" disabled={start.isPending}>
            Start
          </button>
        </div>
      </form>
    </>
  );
}

function GoalForm({ onDraft }: { onDraft: (plan: string) => void }) {
  const draft = useMutation({
    mutationFn: (goal: string) => dataOf(api.POST("/api/v1/drafts", { body: { goal } })),
    onSuccess: ({ text }) => onDraft(text),
  });
  return (
    <form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        draft.mutate(new FormData(event.currentTarget).get("goal") as string);
      }}
    >
      <div className="row bottom">
        <label className="grow">
          Goal
          <input name="goal" required placeholder="Test the library and build it" />
        </label>
        <button disabled={draft.isPending}>{draft.isPending ? "Asking…" : "Draft a plan"}</button>
      </div>
      <p className="muted">A model writes the plan below. Its commands will wait for approval.</p>
      <Trouble error={draft.error} />
    </form>
  );
}

function Faults(props: { error: Error | null; plan: string; onChoose: (line: number) => void }) {
  const faults = props.error instanceof ApiError ? props.error.faults : [];
  if (!faults.length) return <Trouble error={props.error} />;
  const lines = props.plan.split("\n");
  return (
    <div className="notice bad stack" role="alert">
      <strong>The plan has {plural(faults.length, "fault")}.</strong>
      <ul className="stack">
        {faults.slice(0, 200).map(({ line, where, message }, index) => (
          <li key={index}>
            {line && (
              <button type="button" className="link" onClick={() => props.onChoose(line)}>
                Line {line}
              </button>
            )}{" "}
            {where && `${where}: `}
            {message}
            {line && <code className="clamp">{lines[line - 1]}</code>}
          </li>
        ))}
      </ul>
    </div>
  );
}

function readParameters(text: string) {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`A parameter looks like name=value, and “${line}” does not.`);
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    }),
  );
}
