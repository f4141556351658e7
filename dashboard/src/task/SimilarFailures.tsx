import { useQuery } from "@tanstack/react-query";

import { api, type Attempt, type Similar, type Why } from "../api/client";
import { fetchTask, useMay } from "../api/queries";
import { plainLog } from "../format";
import { Action } from "../parts/Action";
import { Code, Words } from "../parts/Code";
import { Fold } from "../parts/Fold";
import { OriginLink, ProcedureLinks } from "../parts/Links";
import { useSteady } from "../parts/steady";
import { Time } from "../parts/Time";

export function SimilarFailures({ why }: { why: Why }) {
  const own = why.attempts.findLast((attempt) => attempt.signature);
  if (!own) return null;
  return <Comparisons key={own.number} why={why} own={own} />;
}

function Comparisons({ why, own }: { why: Why; own: Attempt }) {
  // A judgement changes the order.
  const { places } = useSteady(why.similar ?? [], (other) => other.id + other.at);
  if (!places.length) return null;
  return (
    <>
      <h3>Similar failures</h3>
      {places.map(({ key, item: other }, place) => (
        <article key={key} className="card stack" aria-label={`Like ${other.run} / ${other.task}`}>
          <div className="row">
            <span className={`state ${other.same ? "warning" : "quiet"}`}>{verdictOn(other)}</span>
            <OriginLink {...other} />
            <span className="muted">
              <Time at={other.at} />
            </span>
          </div>
          {other.fix && (
            <p>
              That one was mended{" "}
              {other.procedure && (
                <>
                  by <ProcedureLinks ids={[other.procedure]} />
                </>
              )}
              : <code>{other.fix}</code>
            </p>
          )}
          <Fold title="Side by side" isOpen={place === 0}>
            <div className="pair">
              <Side name="This failure" message={own.error ?? ""} output={own.excerpt ?? ""} />
              <OtherSide other={other} />
            </div>
            <Judge why={why} own={own} other={other} />
          </Fold>
        </article>
      ))}
    </>
  );
}

function verdictOn({ same, judged }: Similar) {
  if (judged) return same ? "judged the same" : "judged not the same";
  return same ? "taken for the same" : "only similar";
}

function Side({ name, message, output }: { name: string; message: string; output: string }) {
  return (
    <div className="stack close">
      <h4>{name}</h4>
      <p className="muted">
        <Words>{message}</Words>
      </p>
      {output && <Code label={name}>{plainLog(output)}</Code>}
    </div>
  );
}

/** Of a pruned run, only the lines that matched are known here. */
function OtherSide({ other: { run, task, attempt, message, lines, pruned } }: { other: Similar }) {
  const { data } = useQuery({
    queryKey: ["other failure", run, task],
    queryFn: () => fetchTask({ run, task }),
    enabled: !pruned,
  });
  const output = data?.attempts?.[attempt - 1]?.excerpt ?? lines.join("\n");
  return <Side name="The earlier one" message={message} output={output} />;
}

function Judge({ why, own, other }: { why: Why; own: Attempt; other: Similar }) {
  const one = { run: why.run, task: why.task, attempt: own.number };
  const { run, task, attempt } = other;
  const say = (same: boolean) => () =>
    api.POST("/api/v1/judgements", { body: { one, other: { run, task, attempt }, same } });
  if (!useMay().operate) return null;
  return (
    <div className="row">
      <Action disabled={other.judged && other.same} send={say(true)}>
        Same
      </Action>
      <Action disabled={other.judged && !other.same} send={say(false)}>
        Not the same
      </Action>
      <span className="muted">A procedure for one fault repairs what is the same, unattended.</span>
    </div>
  );
}
