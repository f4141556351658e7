import { Link } from "wouter";

import { runAddress } from "../address";
import { api, ApiError, dataOf, type Schedule } from "../api/client";
import { useMay, usePages, useStatus } from "../api/queries";
import { count, duration, plural } from "../format";
import { Action, Settled } from "../parts/Action";
import { Field, Words } from "../parts/Code";
import { Empty, Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { MorePages } from "../parts/Paged";
import { RunStateOf, State } from "../parts/State";
import { useSteady } from "../parts/steady";
import { Time } from "../parts/Time";

export function SchedulesPage() {
  const schedules = usePages(["schedules"], (after?: string) =>
    dataOf(api.GET("/api/v1/schedules", { params: { query: { after } } })),
  );
  const listed = schedules.data?.pages.flatMap((page) => page.schedules) ?? [];
  const { places } = useSteady(listed, (schedule) => schedule.id);
  return (
    <Page title="Schedules">
      <Loaded query={schedules}>
        {() =>
          !places.length && (
            <Empty>
              There are no schedules. <code>agenttrace schedule add</code> makes one.
            </Empty>
          )
        }
      </Loaded>
      {places.map(({ key, item, isListed }) => (
        <ScheduleCard key={key} schedule={item} isRemoved={!isListed} />
      ))}
      <MorePages pages={schedules} />
    </Page>
  );
}

function ScheduleCard({ schedule, isRemoved }: { schedule: Schedule; isRemoved: boolean }) {
  const { id, cron, zone, every, paused, next, last_run, runs, skipped, missed, error } = schedule;
  const params = { path: { schedule: id } };
  const mayOperate = useMay().operate;
  return (
    <article
      className="card stack close"
      aria-label={id}
      data-settled={isRemoved ? "removed" : undefined}
    >
      <div className="row">
        <State state={paused ? "paused" : "active"} />
        <h2>{id}</h2>
        <span className="muted">
          <Words>{schedule.plan}</Words>, by {schedule.author}
        </span>
      </div>
      <Field name="when">
        {cron ? (
          <>
            <code>{cron}</code> in {zone}
          </>
        ) : (
          `every ${duration(every! * 1000)}`
        )}
      </Field>
      <Field name="next run">{next && !paused ? <Time at={next} /> : "none"}</Field>
      <Field name="last run">{last_run ? <LastRun id={last_run} /> : "none yet"}</Field>
      <Field name="so far">
        <Link href={`/?${new URLSearchParams({ search: id })}`}>{plural(runs, "run")}</Link>,{" "}
        {count(skipped)} skipped, {count(missed)} missed
      </Field>
      {error && (
        <p className="notice bad">
          <Words>{error}</Words>
        </p>
      )}
      {mayOperate && (
        <Settled
          value={isRemoved ? `${id} was removed meanwhile, so nothing was done.` : undefined}
        >
          <div className="row">
            <Action
              disabled={paused}
              send={() => api.POST("/api/v1/schedules/{schedule}/pause", { params })}
            >
              Pause
            </Action>
            <Action
              wakes
              disabled={!paused}
              send={() => api.POST("/api/v1/schedules/{schedule}/resume", { params })}
            >
              Resume
            </Action>
            <Action
              question={`Remove the schedule ${id}? Its runs stay.`}
              send={() => api.POST("/api/v1/schedules/{schedule}/remove", { params })}
            >
              Remove
            </Action>
          </div>
        </Settled>
      )}
    </article>
  );
}

function LastRun({ id }: { id: string }) {
  const { data, error } = useStatus(id);
  if (!data) return error instanceof ApiError && error.status === 404 ? `${id} (pruned)` : id;
  return (
    <span className="row">
      <Link href={runAddress(id)}>{id}</Link> <RunStateOf run={data} /> <Time at={data.created} />
    </span>
  );
}
