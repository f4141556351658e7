import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";

import { useChoices } from "../address";
import { api, type Attempt, dataOf, type Why } from "../api/client";
import { bytes, clock, duration, msBetween } from "../format";
import { Trouble } from "../parts/Loaded";
import { State } from "../parts/State";
import { Log } from "./Log";

const ATTEMPTS_SHOWN = 50;

export function Attempts({ why }: { why: Why }) {
  const choices = useChoices();
  const chosen = choices.get("light");
  const named = Number(choices.get("attempt"));
  const evidence = why.decisions.find(({ id }) => id === chosen)?.evidence ?? [];
  const lit = evidence.filter(({ run, task }) => run === why.run && task === why.task);
  return (
    <>
      <h3>Attempts</h3>
      {!why.attempts.length && <p className="muted">None has started.</p>}
      {why.attempts
        .slice(-ATTEMPTS_SHOWN)
        .reverse()
        .map((attempt, place) => (
          <AttemptCard
            key={attempt.number}
            path={{ run: why.run, task: why.task }}
            attempt={attempt}
            isOpen={named ? named === attempt.number : place === 0}
            isNamed={named === attempt.number}
            isEvidence={lit.some((item) => item.attempt === attempt.number)}
          />
        ))}
    </>
  );
}

interface Props {
  path: { run: string; task: string };
  attempt: Attempt;
}

function AttemptCard(props: Props & { isOpen: boolean; isNamed: boolean; isEvidence: boolean }) {
  const { path, attempt, isOpen, isNamed, isEvidence } = props;
  const { number, started, ended } = attempt;
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (isNamed) card.current?.scrollIntoView({ block: "nearest" });
  }, [isNamed]);
  return (
    <article
      ref={card}
      className="card stack"
      aria-label={`Attempt ${number}`}
      data-light={isEvidence ? "evidence" : undefined}
    >
      {isEvidence && <span className="light">evidence</span>}
      <div className="row">
        <h4>Attempt {number}</h4>
        <State state={attempt.outcome ?? "running"} />
      </div>
      <p className="muted">
        {attempt.agent} · {clock(started)}
        {ended && ` · ${duration(msBetween(started, ended))}`}
      </p>
      {attempt.error && <p>{attempt.error}</p>}
      {attempt.late_outcome && <p>Too late, its worker reported: {attempt.late_outcome}.</p>}
      <Fold title="Log" isOpen={isOpen || isEvidence}>
        <Log path={path} attempt={number} />
      </Fold>
      {attempt.checks?.map((check, index) => (
        <div key={index}>
          <State state={check.passed ? "passed" : "failed"} /> <code>{check.check}</code>
          <p className="muted">Saw: {check.saw}</p>
          {check.log && (
            <Fold title="The check's log">
              <Log path={path} attempt={number} check={index + 1} />
            </Fold>
          )}
        </div>
      ))}
      <Artifacts path={path} attempt={attempt} />
    </article>
  );
}

/** Its content is loaded only once it is open. */
function Fold(props: { title: string; isOpen?: boolean; children: ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details open={props.isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.title}</summary>
      {isOpen && props.children}
    </details>
  );
}

function Artifacts({ path, attempt }: Props) {
  const download = useMutation({
    async mutationFn(file: string) {
      const params = { path, query: { path: file, attempt: attempt.number } };
      const content = await dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/artifact", { params, parseAs: "blob" }),
      );
      const href = URL.createObjectURL(content);
      Object.assign(document.createElement("a"), {
        href,
        download: file.split("/").at(-1),
      }).click();
      URL.revokeObjectURL(href);
    },
  });
  return (
    <>
      {attempt.artifacts?.map((file) => (
        <p key={file.path} className="row">
          <button
            className="link"
            disabled={!file.stored}
            onClick={() => download.mutate(file.path)}
          >
            <Download /> {file.path}
          </button>
          <span className="muted" title={`SHA-256 ${file.digest}`}>
            {bytes(file.size)} · {file.digest.slice(0, 12)}
            {!file.stored && " · not kept"}
          </span>
        </p>
      ))}
      <Trouble error={download.error} />
    </>
  );
}
