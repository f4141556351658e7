// Adds the next chunk of a loading run, exactly once. Prerequisites come in earlier or in this one.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $offset
SET r.loaded = $offset + size($tasks)
FOREACH (lane IN $lanes | CREATE (r)-[:HAS_LANE]->(:Lane {key: lane.key, route: lane.route}))
WITH r, timestamp() AS now
UNWIND $tasks AS new
CREATE (r)-[:HAS_TASK]->(t:Task {
  key: new.key, id: new.id, position: new.position, spec: new.spec, lane: new.lane,
  effect: new.effect, priority: new.priority, lease_ms: new.lease_ms, checked: new.checked,
  own_retries: new.own_retries, uses: new.uses, asks: new.asks, unmet: new.unmet,
  generation: 1, attempts: 0, fence: 0
})
WITH r, now, collect({task: t, to: 'ready', kind: 'added', detail: new.detail}) AS moves
CALL {
  UNWIND $needs AS pair
  MATCH (dependent:Task {key: pair[0]})
  WITH dependent, pair
  MATCH (prerequisite:Task {key: pair[1]})
  CREATE (dependent)-[:DEPENDS_ON]->(prerequisite)
  RETURN count(pair) AS linked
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
RETURN r.loaded AS loaded
