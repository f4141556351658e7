// What claim_review does, for the verifier of an attempt that quick_claim began.
//> quick_run
UNWIND $tasks AS key
MATCH (t:Task {key: key})
WITH r, now, t
WHERE t.queue = t.lane + ':verifying' AND t.attempts = 1 AND t.latest IS NOT NULL
  AND coalesce(t.lapses, t.mended, t.reason, t.checkpoint, t.baseline) IS NULL
MATCH (a) WHERE ID(a) = t.latest
WITH r, now, t, a WHERE a.outcome = 'succeeded'
SET t.fence = t.fence + 1, t.lease = $lease, t.alarm = now + t.lease_ms, t.queue = null
WITH r, collect(
  //> quick_claimed
  + [a.result, a.inputs]
) AS tasks
RETURN tasks,
  //> run_context
