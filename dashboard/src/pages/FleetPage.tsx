import { useQuery } from "@tanstack/react-query";
import { ExternalLink } from "lucide-react";

import { api, dataOf, type Fleet } from "../api/client";
import { POLL_MS } from "../api/queries";
import { count, duration } from "../format";
import { OriginLink } from "../parts/Links";
import { Empty, Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { Paged } from "../parts/Paged";
import { Table } from "../parts/Table";

const HOLDS_SHOWN = 8;
const SILENT_FROM_SECONDS = 5; // two heartbeats are missing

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
  const known = new Set(members.map((member) => member.name));
  const bySilent = Map.groupBy(
    fleet.holds.filter((hold) => !hold.by_agent && !known.has(hold.holder ?? "")),
    (hold) => hold.holder ?? "a verifier or a recovery worker",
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
                {pool.role === "agent"
                  ? "For outside agents"
                  : `${pool.busy} of ${pool.slots} slots busy`}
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
      {members.length + bySilent.size ? (
        <Table columns={["Name", "Pool", "~Host", "Busy", "~Tools", "Holds"]}>
          {members.map((member) => (
            <tr key={member.name}>
              <td className="strong">
                {member.name}
                {member.silent_seconds! > SILENT_FROM_SECONDS && (
                  <span className="state warning">
                    silent for {duration(member.silent_seconds! * 1000)}
                  </span>
                )}
              </td>
              <td className="pool">{member.pool}</td>
              <td className="wide">{member.host}</td>
              <td className="tight">{member.slots ? `${member.busy} of ${member.slots}` : ""}</td>
              <td className="wide" title={member.tools.join(", ")}>
                {member.tools.length || ""}
              </td>
              <Holds holds={fleet.holds.filter((h) => h.holder === member.name && !h.by_agent)} />
            </tr>
          ))}
          {[...bySilent].map(([name, holds]) => (
            <tr key={name}>
              <td className="strong">
                {name} <span className="state warning">silent</span>
              </td>
              <td />
              <td className="wide" />
              <td />
              <td className="wide" />
              <Holds holds={holds} />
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
      <Paged items={holds} first={HOLDS_SHOWN}>
        {(shown) =>
          shown.map(({ run, task, lease_seconds: left }) => (
            <div key={`${run}/${task}`}>
              <OriginLink run={run} task={task} />{" "}
              <span className="muted">
                {left > 0 ? `lease ${duration(left * 1000)}` : "lease over"}
              </span>
            </div>
          ))
        }
      </Paged>
    </td>
  );
}
