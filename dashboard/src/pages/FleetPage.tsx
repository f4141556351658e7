import { useQuery } from "@tanstack/react-query";
import { ExternalLink } from "lucide-react";
import { Link } from "wouter";

import { runAddress } from "../address";
import { api, dataOf, type Fleet } from "../api/client";
import { POLL_MS } from "../api/queries";
import { count, duration } from "../format";
import { Empty, Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { Table } from "../parts/Table";

const HOLDS_SHOWN = 8;

export function FleetPage() {
  const fleet = useQuery({
    queryKey: ["fleet"],
    queryFn: () => dataOf(api.GET("/api/v1/fleet")),
    refetchInterval: POLL_MS,
  });
  const flower = fleet.data?.flower_url ? (
    <a className="button" href={fleet.data.flower_url} target="_blank" rel="noreferrer">
      Flower <ExternalLink />
    </a>
  ) : (
    <span className="muted">
      For Flower, run <code>agenttrace up --flower</code>
    </span>
  );
  return (
    <Page title="Fleet" actions={flower}>
      <Loaded query={fleet}>{(fleet) => <Overview fleet={fleet} />}</Loaded>
    </Page>
  );
}

function Overview({ fleet }: { fleet: Fleet }) {
  const troubles = [...fleet.warnings, ...fleet.unshared, ...(fleet.faults ?? [])];
  if (fleet.broker_trouble && fleet.members.length) troubles.push(fleet.broker_trouble);
  const members = fleet.members.toSorted((a, b) =>
    (a.pool + a.name).localeCompare(b.pool + b.name),
  );
  const byAgent = Map.groupBy(
    fleet.holds.filter((hold) => hold.by_agent),
    (hold) => hold.holder,
  );
  return (
    <>
      {troubles.map((trouble) => (
        <p key={trouble} className="notice warning">
          {trouble}
        </p>
      ))}
      <h2>Pools</h2>
      {fleet.pools.length ? (
        <div className="tiles">
          {fleet.pools.map(({ backlog = 0, oldest_wait_seconds: waited = 0, ...pool }) => (
            <div key={pool.role + pool.pool} className="card stack">
              <h3>
                {pool.role} <span className="tag">{pool.pool}</span>
              </h3>
              <p>
                <span className="figure">{count(backlog)}</span> queued
              </p>
              <p className="muted">
                {pool.role === "agent" ? "For outside agents" : `Slots: ${pool.slots}`}
                {backlog > 0 && `, longest wait ${duration(waited * 1000)}`}
              </p>
              {pool.stalled && <p className="notice warning">Stalled: {pool.stalled}</p>}
            </div>
          ))}
        </div>
      ) : (
        <Empty>No pool has workers or work.</Empty>
      )}
      <h2>Workers</h2>
      {members.length ? (
        <Table columns={["Name", "Pool", "~Host", "~Slots", "~Tools", "Holds"]}>
          {members.map((member) => (
            <tr key={member.name}>
              <td className="strong">{member.name}</td>
              <td className="tight">{member.pool}</td>
              <td className="wide">{member.host}</td>
              <td className="wide">{member.slots || ""}</td>
              <td className="wide" title={member.tools.join(", ")}>
                {member.tools.length || ""}
              </td>
              <Holds holds={fleet.holds.filter((h) => h.holder === member.name && !h.by_agent)} />
            </tr>
          ))}
        </Table>
      ) : (
        <Empty>No worker is running. A local fleet starts them when a run needs them.</Empty>
      )}
      <h2>Agents</h2>
      {byAgent.size ? (
        <Table columns={["Name", "Holds"]}>
          {[...byAgent].map(([name, holds]) => (
            <tr key={name}>
              <td className="strong">{name}</td>
              <Holds holds={holds} />
            </tr>
          ))}
        </Table>
      ) : (
        <Empty>No outside agent holds a task.</Empty>
      )}
    </>
  );
}

function Holds({ holds }: { holds: Fleet["holds"] }) {
  return (
    <td>
      {holds.slice(0, HOLDS_SHOWN).map(({ run, task, lease_seconds }) => (
        <div key={`${run}/${task}`}>
          <Link href={runAddress(run, { task })}>
            {run} / {task}
          </Link>{" "}
          <span className="muted">lease {duration(Math.max(0, lease_seconds) * 1000)}</span>
        </div>
      ))}
      {holds.length > HOLDS_SHOWN && `and ${count(holds.length - HOLDS_SHOWN)} more`}
    </td>
  );
}
