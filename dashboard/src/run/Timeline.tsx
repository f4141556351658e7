import { Link } from "wouter";

import { useChoices } from "../address";
import type { Event } from "../api/client";
import { duration, msBetween, plural, words } from "../format";
import { Empty } from "../parts/Loaded";
import { Paged } from "../parts/Paged";
import { lookOf, State, StateIcon } from "../parts/State";
import { Time } from "../parts/Time";
import { arrange, type Bar, type Takeover } from "./bars";
import type { Replay } from "./replay";
import { scaleOf } from "./scale";

const ROW = 34;
const TICKS = [0, 0.25, 0.5, 0.75];
const LABELLED_FROM = 0.02; // of the span

const percent = (share: number) => `${share * 100}%`;
const middle = (bar: Bar) => (bar.row + 0.5) * ROW;
const outcomeOf = (bar: Bar) => bar.attempt.outcome ?? "running";

export function Timeline({ run, events, now }: { run: Replay; events: Event[]; now?: number }) {
  const start = Date.parse(events[0]!.at);
  const last = Date.parse(events.at(-1)!.at);
  const end = run.counts.running && now ? Math.max(now, last) : last;
  const tasks = [...run.tasks.values()];
  const { share, gaps } = scaleOf(tasks, start, end);
  const { bars, workers, takeovers, rows } = arrange(tasks, (at) =>
    share(at ? Date.parse(at) : end),
  );
  if (!bars.length) return <Empty>No attempt has started.</Empty>;
  return (
    <div className="stack">
      <div className="timeline card">
        <div className="workers">
          {workers.map((worker) => (
            <div key={worker.name} style={{ height: worker.rows * ROW }} title={worker.name}>
              {worker.name}
            </div>
          ))}
        </div>
        <div className="track" style={{ height: rows * ROW }}>
          {gaps.map(({ from, to, ms }) => (
            <span
              key={from}
              className="gap"
              style={{ left: percent(from), width: percent(to - from) }}
            >
              <span>waited {duration(ms)}</span>
            </span>
          ))}
          {(gaps.length ? [] : TICKS).map((share) => (
            <span key={share} className="tick" style={{ left: percent(share) }}>
              {duration(share * (end - start))}
            </span>
          ))}
          {bars.map((bar) => (
            <AttemptBar key={`${bar.tasks[0]} ${bar.attempt.number}`} bar={bar} />
          ))}
          <svg aria-hidden>
            {takeovers.map(({ lost, next }, index) => (
              <g key={index}>
                {next && (
                  <line
                    x1={percent(lost.to)}
                    y1={middle(lost)}
                    x2={percent(next.from)}
                    y2={middle(next)}
                  />
                )}
                <circle cx={percent(lost.to)} cy={middle(lost)} r={8} />
                <text x={percent(lost.to)} y={middle(lost)}>
                  ✕
                </text>
              </g>
            ))}
          </svg>
        </div>
      </div>
      <div className="row">
        <span className="muted">
          From <Time at={events[0]!.at} /> to <Time at={new Date(end).toISOString()} />
        </span>
        {[...new Set(bars.map(outcomeOf))].map((outcome) => (
          <State key={outcome} state={outcome} />
        ))}
      </div>
      {takeovers.length > 0 && (
        <section className="card stack">
          <h2>{plural(takeovers.length, "interruption")}</h2>
          <Paged items={takeovers}>
            {(shown) => shown.map((takeover, index) => <Interruption key={index} {...takeover} />)}
          </Paged>
        </section>
      )}
    </div>
  );
}

function AttemptBar({ bar }: { bar: Bar }) {
  const choices = useChoices();
  const outcome = outcomeOf(bar);
  const name = bar.tasks.length > 1 ? `a batch of ${bar.tasks.length}` : bar.tasks[0];
  const label = `${name}, attempt ${bar.attempt.number}: ${words(outcome)}`;
  return (
    <button
      className={`attempt ${lookOf(outcome).tone}`}
      style={{ top: bar.row * ROW, left: percent(bar.from), width: percent(bar.to - bar.from) }}
      title={label}
      aria-label={label}
      aria-pressed={bar.tasks.includes(choices.get("task") ?? "")}
      data-outcome={outcome}
      onClick={() => choices.set({ task: bar.tasks[0] })}
    >
      {bar.to - bar.from > LABELLED_FROM && (
        <span>
          <StateIcon state={outcome} /> {name}
        </span>
      )}
    </button>
  );
}

function Interruption({ task, lost: { attempt, tasks }, next }: Takeover) {
  const choices = useChoices();
  const successor = next?.attempt.agent === attempt.agent ? "Another slot" : next?.attempt.agent;
  return (
    <p>
      <Link href={choices.link({ task })}>{task}</Link>
      {tasks.length > 1 && ` and ${tasks.length - 1} more`} was cut off on {attempt.agent}:{" "}
      {attempt.error}.{" "}
      {next &&
        `${successor} took over ${duration(msBetween(attempt.ended!, next.attempt.started))} later.`}
    </p>
  );
}
