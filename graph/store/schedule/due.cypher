// The tasks that have waited longest in each lane, for a page of the runs that wait for the pools
// in $phases. A paused run starts nothing, but its attempts are still verified and recovered.
MATCH (r:Run) WHERE r.state IN ['running', 'paused']
UNWIND $phases AS phase
WITH r, phase
WHERE r.counts[phase] > 0 AND NOT r.cancel AND r.marking = 0
  AND ($states[phase] <> 'ready' OR (r.state = 'running' AND r.exhausted IS NULL))
WITH r, phase ORDER BY phase DESC, reduce(n = 0, i IN $in_flight | n + coalesce(r.counts[i], 0)), r.updated
WITH collect([r, phase]) AS waiting
// Any run with priorities may hold the most urgent task, so all of those come with the first page.
UNWIND [one IN waiting WHERE one[0].ranked AND $skip = 0]
  + [other IN waiting WHERE NOT other[0].ranked][$skip..$skip + $runs] AS chosen
WITH chosen[0] AS r, $states[chosen[1]] AS state, chosen[0].counts[chosen[1]] AS backlog
MATCH (r)-[:HAS_LANE]->(lane)
UNWIND CASE WHEN state = 'verifying' AND lane.uses THEN [state, 'rechecking'] ELSE [state] END AS step
WITH r, state, backlog, step, lane, lane.key + ':' + step AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  WITH t LIMIT $limit
  //> due_task
}
RETURN r.key AS run, r.id AS run_id, r.ranked AS ranked, backlog, r.updated AS updated, state, queue,
  timestamp() - r.updated AS quiet_ms,
  reduce(n = 0, i IN $in_flight | n + coalesce(r.counts[i], 0)) AS in_flight,
  step IN ['ready', 'rechecking'] AS takes_resources, lane.route AS route, tasks
