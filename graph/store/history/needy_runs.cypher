// How many tasks need an operator, and the first runs that have any. A run's own budget counts once.
// Once a run is being undone, its earlier failures take no ruling.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked', 'failed']
WITH r WHERE NOT r.cancel AND r.successor IS NULL AND r.archived IS NULL
  AND coalesce(r.undo, '') <> 'done'
CALL {
  WITH r
  WITH r.uid + ':suspended' AS queue, coalesce(r.exhausted, false) AS exhausted
    WHERE r.counts[$suspended] > 0
  MATCH (t:Task {queue: queue})
  WITH exhausted AND coalesce(t.over_budget, false) AS is_stopped
  RETURN count(*) AS suspended, count(CASE WHEN is_stopped THEN 1 END) AS stopped
}
CALL {
  WITH r
  WITH r.uid + ':failed' AS queue, r.undo_from AS first WHERE r.undo IS NOT NULL
  MATCH (undo:Task {queue: queue})
  RETURN count(CASE WHEN undo.position >= first THEN 1 END) AS failed_undos
}
WITH r, failed_undos, reduce(n = suspended - stopped, i IN $asking | n + r.counts[i])
  + CASE WHEN stopped > 0 OR (r.exhausted AND r.counts[$ready] > 0) THEN 1 ELSE 0 END AS asking
WITH r, asking,
  asking + CASE WHEN r.undo IS NULL THEN r.counts[$failed] - r.excused ELSE failed_undos END AS needs
WITH r, asking, needs WHERE needs > 0
WITH r, needs ORDER BY sign(asking) DESC, r.number DESC
WITH sum(needs) AS total, collect(r) AS runs
RETURN toInteger(total) AS total, [run IN runs[..$limit] | properties(run)] AS runs
