// The first tasks in each lane that waits for a pool. A paused run starts nothing, but its
// attempts are still verified and recovered.
MATCH (r:Run) WHERE r.state IN ['running', 'paused'] AND NOT r.cancel AND r.marking = 0
WITH r
UNWIND $phases AS phase
WITH r, $states[phase] AS state
WHERE r.counts[phase] > 0 AND ($states[phase] <> 'ready' OR r.state = 'running')
MATCH (r)-[:HAS_LANE]->(lane)
UNWIND CASE WHEN state = 'verifying' AND lane.uses THEN [state, 'rechecking'] ELSE [state] END AS step
WITH r, state, step, lane, lane.key + ':' + step AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  WITH t ORDER BY t.priority DESC, t.position LIMIT $limit
  RETURN collect([t.key, t.id, t.fence, t.priority, coalesce(t.interruptions, 0)]) AS tasks
}
WITH r, state, step, lane, tasks WHERE size(tasks) > 0
RETURN r.key AS run, r.id AS run_id, r.counts AS counts, r.updated AS updated, state,
  step IN ['ready', 'rechecking'] AS takes_resources, lane.route AS route, tasks
