// Adds $tasks to the run r, with their $lanes, $needs and $uses. Leaves r, now and moves.
SET r.loaded = $offset + size($tasks)
FOREACH (lane IN $lanes |
  CREATE (r)-[:HAS_LANE]->(:Lane {key: lane.key, route: lane.route, uses: lane.uses, agent: lane.agent})
)
WITH r, timestamp() AS now
UNWIND $tasks AS new
CREATE (r)-[:HAS_TASK]->(t:Task {
  key: new.key, id: new.id, position: new.position, spec: new.spec, lane: new.lane,
  effect: new.effect, priority: new.priority, lease_ms: new.lease_ms, checked: new.checked,
  own_retries: new.own_retries, uses: new.uses, asks: new.asks, unmet: new.unmet,
  fresh_ms: new.fresh_ms, depth: new.depth, ends_repair: new.ends_repair,
  optional: new.optional, agent: new.agent,
  approval: CASE WHEN new.asks IS NOT NULL THEN true END,
  generation: 1, attempts: 0, fence: 0
})
WITH r, now, collect({task: t, to: 'ready', kind: 'added', detail: new.detail}) AS moves
CALL {
  UNWIND $needs AS pair
  MATCH (dependent:Task {key: pair[0]})
  WITH dependent, pair
  MATCH (prerequisite:Task {key: pair[1]})
  CREATE (dependent)-[:DEPENDS_ON]->(prerequisite)
  WITH dependent, prerequisite
  WHERE prerequisite.state = 'verified' OR (prerequisite.state = 'failed' AND prerequisite.optional)
  WITH dependent, count(prerequisite) AS met
  SET dependent.unmet = dependent.unmet - met
  RETURN count(dependent) AS linked
}
CALL {
  UNWIND $uses AS pair
  MATCH (user:Task {key: pair[0]})
  WITH user, pair
  MATCH (resource:Resource {key: pair[1]})
  CREATE (user)-[:USES]->(resource)
  RETURN count(pair) AS used
}
WITH r, now, moves
//> record
