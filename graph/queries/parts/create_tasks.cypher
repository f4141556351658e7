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
CREATE (r)-[:HAS_TASK]->(t:Task {
  key: new[0], id: new[1], position: new[2], spec: new[3], unmet: new[4],
  lane: $kinds[new[5]].lane, effect: $kinds[new[5]].effect, priority: $kinds[new[5]].priority,
  lease_ms: $kinds[new[5]].lease_ms, checked: $kinds[new[5]].checked,
  own_retries: $kinds[new[5]].own_retries, uses: $kinds[new[5]].uses, asks: $kinds[new[5]].asks,
  approval: $kinds[new[5]].approval, fresh_ms: $kinds[new[5]].fresh_ms, depth: $kinds[new[5]].depth,
  ends_repair: $kinds[new[5]].ends_repair, optional: $kinds[new[5]].optional,
  agent: $kinds[new[5]].agent, state: $kinds[new[5]].state, queue: $kinds[new[5]].queue,
  confined: $kinds[new[5]].confined, seq: r.seq + 1, generation: 1, attempts: 0, fence: 0
})
