// A page of the runs in which a task is held, is uncertain, asks or lacks budget, the newest first.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
WITH r WHERE r.number < $before AND NOT r.cancel
CALL {
  WITH r
  WITH r.uid + ':suspended' AS queue WHERE r.counts[$suspended] > 0
  MATCH (t:Task {queue: queue})
  WITH t LIMIT 1
  RETURN count(t) AS questions
}
WITH r, questions WHERE questions > 0 OR any(i IN $asking WHERE r.counts[i] > 0)
  OR (r.exhausted AND r.counts[$ready] > 0)
WITH r ORDER BY r.number DESC LIMIT $limit
RETURN properties(r) AS run
