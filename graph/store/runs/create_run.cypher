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
    key: $run, uid: $uid, id: $id, name: $name, goal: $goal, workspace: $workspace,
    params: $params, fingerprint: $fingerprint, state: 'loading', loaded: 0, linked: 0, seq: 1,
    counts: [state IN $states | 0], pause: false, cancel: false, marking: 0, excused: 0,
    procedures: $procedures, defaults: $defaults, trusted: $trusted, extensions: 0,
    secrets: [], has_agents: false, ranked: false, number: ledger.runs + 1, created: now,
    updated: now, sandbox: ledger.sandbox
  }), (:Event {run: $uid, seq: 1, kind: 'submitted', to: 'running', actor: $actor, at: now})
  SET ledger.runs = ledger.runs + 1
  WITH r
  UNWIND $resources AS declared
  MERGE (kept:Resource {key: declared.key})
  SET kept.name = declared.name, kept.capacity = declared.capacity, kept.terms = declared.terms,
    kept.rate = declared.rate, kept.period_ms = declared.period_ms,
    kept.starts = coalesce(kept.starts, [])
  CREATE (r)-[:DECLARES]->(kept)
  RETURN count(kept) AS declarations
}
RETURN clashes
