// Creates a run that is still loading, and so unseen, unless its id is taken or an unfinished run
// gives one of its resources another capacity or rate.
MATCH (same:Run {key: $run})
WITH count(same) AS taken
CALL {
  UNWIND $resources AS wanted
  MATCH (resource:Resource {key: wanted.key}) WHERE resource.terms <> wanted.terms
  WITH resource
  MATCH (resource)<-[:DECLARES]-(other)
  WHERE other.state IN ['loading', 'running', 'paused', 'blocked']
  RETURN collect({name: resource.name, terms: resource.terms, run: other.id}) AS clashes
}
CALL {
  WITH taken, clashes
  WITH timestamp() AS now, taken, clashes WHERE taken = 0 AND size(clashes) = 0
  MATCH (ledger:Format)
  CREATE (r:Run {
    key: $run, uid: $uid, state: 'loading', loaded: 0, linked: 0, seq: 1, pause: false, cancel: false,
    counts: [state IN $states | 0], marking: 0, excused: 0, extensions: 0, secrets: [], ranked: false,
    has_agents: false, number: ledger.runs + 1, created: now, updated: now, sandbox: ledger.sandbox,
    worked: 0, counted: now
  }), (:Event {run: $uid, seq: 1, kind: 'submitted', to: 'running', actor: $actor, at: now})
  SET r += $stored, ledger.runs = ledger.runs + 1
  WITH r
  UNWIND $resources AS declared
  MERGE (kept:Resource {key: declared.key})
  SET kept += declared, kept.starts = coalesce(kept.starts, [])
  CREATE (r)-[:DECLARES]->(kept)
  RETURN count(kept) AS declarations
}
RETURN clashes
