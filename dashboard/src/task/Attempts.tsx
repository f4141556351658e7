import { useEffect, useRef } from "react";

import { useChoices } from "../address";
import type { Attempt, TaskPath, Why } from "../api/client";
import { duration, msBetween } from "../format";
import { Words } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { Paged } from "../parts/Paged";
import { State } from "../parts/State";
import { Time } from "../parts/Time";
import { CHECKS_UNDER_WAY, Log } from "./Log";
import { Outputs } from "./Outputs";

const ATTEMPTS_SHOWN = 3;

export function Attempts({ why }: { why: Why }) {
  const choices = useChoices();
  const named = Number(choices.get("attempt"));
  const evidence = why.decisions.find(({ id }) => id === choices.get("light"))?.evidence ?? [];
  const lit = evidence.flatMap(({ run, task, attempt }) =>
    run === why.run && task === why.task && attempt ? [attempt] : [],
  );
  const last = why.attempts.length;
  const first = Math.max(ATTEMPTS_SHOWN, last + 1 - Math.min(named || last, ...lit));
  if (!last) return null;
  return (
    <>
      <h3>Attempts</h3>
      <Paged
        key={first > ATTEMPTS_SHOWN ? first : 0}
        items={why.attempts.toReversed()}
        first={first}
      >
        {(shown) =>
          shown.map((attempt) => (
            <AttemptCard
              key={attempt.number}
              path={{ run: why.run, task: why.task }}
              attempt={attempt}
              isOpen={attempt.number === (named || last)}
              isNamed={attempt.number === named}
              isEvidence={lit.includes(attempt.number)}
              isBeingChecked={attempt.number === last && why.state === "verifying"}
            />
          ))
        }
      </Paged>
    </>
  );
}

interface Props {
  path: TaskPath;
  attempt: Attempt;
  isOpen: boolean;
  isNamed: boolean;
  isEvidence: boolean;
  isBeingChecked: boolean;
}

function AttemptCard({ path, attempt, isOpen, isNamed, isEvidence, isBeingChecked }: Props) {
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
        <span className="muted">
          {attempt.agent} · <Time at={started} />
          {ended && ` · ${duration(msBetween(started, ended))}`}
        </span>
      </div>
      {attempt.error && (
        <p>
          <Words>{attempt.error}</Words>
        </p>
      )}
      {attempt.kept_from && <p>Kept from {attempt.kept_from}.</p>}
      {attempt.late_outcome && <p>Too late, its worker reported: {attempt.late_outcome}.</p>}
      <Fold title="Log" isOpen={isOpen || isEvidence}>
        <Log path={path} attempt={number} />
      </Fold>
      {isBeingChecked && (
        <Fold title="The checks that are under way" isOpen>
          <Log path={path} attempt={number} check={CHECKS_UNDER_WAY} />
        </Fold>
      )}
      {attempt.checks?.map((check, index) => (
        <div key={index}>
          <State state={check.passed ? "passed" : "failed"} /> <code>{check.check}</code>
          <p className="muted">Saw: {check.saw}</p>
          {check.log && (
            <Fold title="The check's log" isOpen={isOpen && !check.passed}>
              <Log path={path} attempt={number} check={index + 1} version={check.log} />
            </Fold>
          )}
        </div>
      ))}
      {!!attempt.artifacts?.length && <Outputs path={path} attempt={attempt} />}
    </article>
  );
}
