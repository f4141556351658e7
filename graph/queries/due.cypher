// The first tasks in each lane that waits for a pool. A paused run starts nothing, but its
// attempts are still verified and recovered.
MATCH (r:Run) WHERE r.state IN ['running', 'paused'] AND NOT r.cancel
WITH r
UNWIND $phases AS phase
WITH r, $states[phase] AS state
WHERE r.counts[phase] > 0 AND ($states[phase] <> 'ready' OR r.state = 'running')
MATCH (r)-[:HAS_LANE]->(lane)
WITH r, state, lane, lane.key + ':' + state AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  WITH t ORDER BY t.priority DESC, t.position LIMIT $limit
  RETURN collect([t.key, t.id, t.fence, t.priority]) AS tasks
}
WITH r, state, lane, tasks WHERE size(tasks) > 0
RETURN r.key AS run, r.id AS run_id, r.counts AS counts, r.updated AS updated, state,
  lane.route AS route, tasks
