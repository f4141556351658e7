// Each of $new is a key, an id, a position, a spec, a number of prerequisites, and a place in
// $kinds, which hold what many tasks have alike.
SET r.ranked = r.ranked OR $ranked, r.secrets = r.secrets + [name IN $secrets WHERE NOT name IN r.secrets],
  r.limited = coalesce(r.limited, $limited)
FOREACH (lane IN $lanes |
  CREATE (r)-[:HAS_LANE]->(:Lane {key: lane.key, route: lane.route, uses: lane.uses, agent: lane.agent})
  SET r.has_agents = r.has_agents OR lane.agent
)
WITH r, now
UNWIND $new AS new
WITH r, now, new, $kinds[new[5]] AS kind
CREATE (r)-[:HAS_TASK]->(:Task {
  key: new[0], id: new[1], position: new[2], spec: new[3], unmet: new[4], lane: intern(kind.lane),
  effect: intern(kind.effect), priority: kind.priority, lease_ms: kind.lease_ms, checked: kind.checked,
  own_retries: kind.own_retries, uses: kind.uses, asks: kind.asks, approval: kind.approval,
  fresh_ms: kind.fresh_ms, depth: kind.depth, ends_repair: kind.ends_repair, agent: kind.agent,
  optional: kind.optional, confined: kind.confined, state: intern(kind.state), queue: kind.queue,
  next: kind.next, next_queue: kind.next_queue, seq: r.seq + 1, attempts: 0, fence: 0,
  budget_cost: kind.budget_cost, budget_tokens: kind.budget_tokens, call: kind.call,
  parent: kind.parent, ancestors: kind.ancestors
})
WITH r, now, count(*) AS added
CALL {
  UNWIND $uses AS pair
  MATCH (user:Task {key: pair[0]})
  WITH user, pair
  MATCH (resource:Resource {key: pair[1]})
  CREATE (user)-[:USES]->(resource)
  RETURN count(pair) AS used
}
