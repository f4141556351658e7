import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { useChoices } from "../address";
import type { Decision, Why } from "../api/client";
import { fetchWhy } from "../api/queries";
import { words } from "../format";
import { Code, Words } from "../parts/Code";
import { OriginLink, ProcedureLinks } from "../parts/Links";
import { More, Paged } from "../parts/Paged";
import { Time } from "../parts/Time";

const DECISIONS_SHOWN = 10;

/** The latest first. */
export function Decisions({ why }: { why: Why }) {
  const choices = useChoices();
  const chosen = why.decisions.toReversed().findIndex(({ id }) => id === choices.get("light"));
  const [wanted, setWanted] = useState(Math.max(DECISIONS_SHOWN, chosen + 1));
  const longer = useQuery({
    queryKey: ["decisions", why.run, why.task, why.decisions.at(-1)?.id, wanted],
    queryFn: () => fetchWhy({ run: why.run, task: why.task }, wanted),
    enabled: !!why.has_earlier_decisions && wanted > why.decisions.length,
    placeholderData: (earlier) => earlier,
    gcTime: 0,
  });
  const { decisions, has_earlier_decisions } = longer.data ?? why;
  if (!decisions.length) return null;
  return (
    <>
      <h3>Decisions</h3>
      <ol className="decisions">
        {decisions
          .slice(-wanted)
          .toReversed()
          .map((decision) => {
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
                      <Time at={decision.at} /> · {decision.actor}
                    </span>
                  </span>
                  <Words>{decision.reason}</Words>
                </button>
                {isChosen && <Evidence decision={decision} why={why} />}
              </li>
            );
          })}
      </ol>
      <More
        left={has_earlier_decisions ? Infinity : decisions.length - wanted}
        onClick={() => setWanted(wanted * 4)}
      />
    </>
  );
}

function Evidence({ decision, why }: { decision: Decision; why: Why }) {
  const { evidence, observed, turned_down } = decision;
  return (
    <div className="evidence stack" role="group" aria-label="Evidence">
      <Paged items={evidence}>
        {(shown) =>
          shown.map(({ label, id, summary, run, ...origin }) => (
            <p key={label + id}>
              <span className="tag">{label}</span>{" "}
              {run ? (
                <OriginLink
                  {...origin}
                  run={run}
                  light={run === why.run && origin.task === why.task ? decision.id : undefined}
                />
              ) : label === "Procedure" ? (
                <ProcedureLinks ids={[id]} />
              ) : (
                id
              )}{" "}
              {summary}
            </p>
          ))
        }
      </Paged>
      {!evidence.length && <p className="muted">It rests on no earlier evidence.</p>}
      {observed && <Code label="What was observed">{observed}</Code>}
      {turned_down.map(({ procedure, reason }) => (
        <p key={procedure}>
          <span className="tag">turned down</span> <ProcedureLinks ids={[procedure]} />: {reason}
        </p>
      ))}
    </div>
  );
}
