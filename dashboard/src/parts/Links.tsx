import { Link } from "wouter";

import { procedureAddress, runAddress } from "../address";

interface Origin {
  run: string;
  task?: string | null;
  attempt?: number | null;
  pruned?: boolean;
}

/** What is remembered of a pruned run leads nowhere, or to a later run with the same id. */
export function OriginLink({ run, task, attempt, pruned, light }: Origin & { light?: string }) {
  const name = [run, task].filter(Boolean).join(" / ") + (attempt ? `, attempt ${attempt}` : "");
  if (pruned) return <span>{name} (pruned)</span>;
  return <Link href={runAddress(run, { task, attempt, light })}>{name}</Link>;
}

export function ProcedureLinks({ ids }: { ids: string[] }) {
  return ids.map((id, place) => (
    <span key={id}>
      {place > 0 && ", "}
      <Link href={procedureAddress(id)}>{id}</Link>
    </span>
  ));
}
