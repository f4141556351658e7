// For each lane and state: how many tasks are due, and since when the first of them has been.
MATCH (r:Run) WHERE r.state IN ['running', 'paused']
UNWIND $phases AS phase
WITH r, phase
WHERE r.counts[phase] > 0 AND NOT r.cancel
  AND ($states[phase] <> 'ready' OR (r.state = 'running' AND r.exhausted IS NULL))
MATCH (r)-[:HAS_LANE]->(lane)
UNWIND CASE WHEN $states[phase] = 'verifying' THEN ['verifying', 'rechecking'] ELSE [$states[phase]] END
  AS step
WITH r, $states[phase] AS state, lane, lane.key + ':' + step AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  RETURN count(t) AS tasks, min(t.seq) AS first, min(coalesce(t.woken, 0)) AS woken
}
WITH r, state, lane, tasks, first, woken WHERE tasks > 0
CALL {
  WITH r, first
  WITH r.uid AS uid, first, first - $pack AS before
  MATCH (e:Event) WHERE e.run = uid AND e.seq <= first AND e.seq > before
  RETURN max(e.at) AS entered
}
RETURN r.key AS run_key, state, lane.route AS route, tasks, timestamp() - r.updated AS quiet_ms,
  timestamp() - CASE WHEN woken > entered THEN woken ELSE entered END AS waited_ms
