// After a restore, services may have seen higher fences than the backup has. And where a run had
// ended, somebody may have retried it since, so its external tasks must ask before they start.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t, t.effect = 'external' AND (t.state = 'failed' OR ($has_ended AND t.state = 'waiting')) AS asks
SET t.fence = t.fence + $gap
WITH t, asks WHERE asks
SET t.permit = null, t.asks = CASE WHEN t.state = 'waiting' THEN 'repeat' ELSE t.asks END,
  t.reason = CASE WHEN t.state = 'waiting' THEN $reason ELSE t.reason END
