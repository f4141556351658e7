// Creates a run that is still loading, and so unseen, unless its id is taken or an unfinished run
// gives one of its resources another capacity.
MATCH (same:Run {key: $run})
WITH count(same) AS taken
CALL {
  UNWIND $resources AS wanted
  MATCH (resource:Resource {key: wanted.key}) WHERE resource.capacity <> wanted.capacity
  WITH resource
  MATCH (resource)<-[:DECLARES]-(other)
  WHERE other.state IN ['loading', 'running', 'paused', 'blocked']
  RETURN collect({name: resource.name, capacity: resource.capacity, run: other.id}) AS clashes
}
FOREACH (once IN CASE WHEN taken = 0 AND size(clashes) = 0 THEN [1] ELSE [] END |
  CREATE (r:Run {
    key: $run, uid: $uid, id: $id, name: $name, goal: $goal, workspace: $workspace,
    params: $params, fingerprint: $fingerprint, state: 'loading', loaded: 0, seq: 1,
    counts: [state IN $states | 0], pause: false, cancel: false,
    created: timestamp(), updated: timestamp()
  }), (:Event {run: $uid, seq: 1, kind: 'submitted', to: 'running', actor: $actor, at: timestamp()})
  FOREACH (wanted IN $resources |
    MERGE (resource:Resource {key: wanted.key})
    SET resource.name = wanted.name, resource.capacity = wanted.capacity
    CREATE (r)-[:DECLARES]->(resource)
  )
)
RETURN clashes
