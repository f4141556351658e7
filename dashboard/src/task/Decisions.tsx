import { Link } from "wouter";

import { runAddress, useChoices } from "../address";
import type { Decision, Why } from "../api/client";
import { clock, count, words } from "../format";
import { Code } from "../parts/Code";

const EVIDENCE_SHOWN = 50;

export function Decisions({ why }: { why: Why }) {
  const choices = useChoices();
  if (!why.decisions.length) return null;
  return (
    <>
      <h3>Decisions</h3>
      <ol className="decisions">
        {why.decisions.map((decision) => {
          const isChosen = decision.id === choices.get("light");
          return (
            <li key={decision.id}>
              <button
                aria-expanded={isChosen}
                onClick={() => choices.set({ light: isChosen ? null : decision.id })}
              >
                <span>
                  <strong>{words(decision.kind)}</strong>{" "}
                  <span className="muted">
                    {clock(decision.at)} · {decision.actor}
                  </span>
                </span>
                <span>{decision.reason}</span>
              </button>
              {isChosen && <Evidence decision={decision} why={why} />}
            </li>
          );
        })}
      </ol>
    </>
  );
}

function Evidence({ decision, why }: { decision: Decision; why: Why }) {
  const { run: ownRun, task: ownTask } = why;
  const { evidence, observed, turned_down } = decision;
  return (
    <div className="evidence stack" role="group" aria-label="Evidence">
      {evidence.slice(0, EVIDENCE_SHOWN).map(({ label, id, summary, run, task, attempt }) => (
        <p key={label + id}>
          <span className="tag">{label}</span>{" "}
          {run ? (
            <Link
              href={runAddress(run, {
                task,
                attempt,
                light: run === ownRun && task === ownTask ? decision.id : null,
              })}
            >
              {run !== ownRun && `${run} / `}
              {task}, attempt {attempt}
            </Link>
          ) : label === "Procedure" ? (
            <Link href="/memory?view=procedures">{id}</Link>
          ) : (
            id
          )}{" "}
          {summary}
        </p>
      ))}
      {evidence.length > EVIDENCE_SHOWN && (
        <p>And {count(evidence.length - EVIDENCE_SHOWN)} more.</p>
      )}
      {!evidence.length && <p className="muted">It rests on no earlier evidence.</p>}
      {observed && (
        <Code label="What was observed" limit={20_000}>
          {observed}
        </Code>
      )}
      {turned_down.map(({ procedure, reason }) => (
        <p key={procedure}>
          <span className="tag">turned down</span> {procedure}: {reason}
        </p>
      ))}
    </div>
  );
}
