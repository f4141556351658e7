// Adds $tasks to the run r, with their $lanes. Each is its key, id, position, spec, number of
// prerequisites, and place in $kinds, which hold what many tasks have alike. Leaves r, now, t, new.
SET r.loaded = $offset + size($tasks), r.ranked = r.ranked OR $ranked,
  r.secrets = r.secrets + [name IN $secrets WHERE NOT name IN r.secrets]
FOREACH (lane IN $lanes |
  CREATE (r)-[:HAS_LANE]->(:Lane {key: lane.key, route: lane.route, uses: lane.uses, agent: lane.agent})
  SET r.has_agents = r.has_agents OR lane.agent
)
WITH r, timestamp() AS now
UNWIND $tasks AS new
WITH r, now, new, $kinds[new[5]] AS kind
CREATE (r)-[:HAS_TASK]->(t:Task {
  key: new[0], id: new[1], position: new[2], spec: new[3], unmet: new[4], lane: kind.lane,
  effect: kind.effect, priority: kind.priority, lease_ms: kind.lease_ms, checked: kind.checked,
  own_retries: kind.own_retries, uses: kind.uses, asks: kind.asks, approval: kind.approval,
  fresh_ms: kind.fresh_ms, depth: kind.depth, ends_repair: kind.ends_repair, agent: kind.agent,
  optional: kind.optional, confined: kind.confined, state: kind.state, queue: kind.queue,
  seq: r.seq + 1, generation: 1, attempts: 0, fence: 0
})
