// The task t has a skipped prerequisite, so the verifier is to rule on it before it starts.
SET t.gated = true, t.review = coalesce(t.review, 'before_start'), t.version = $version,
  t.bound_for = coalesce(t.bound_for, CASE WHEN t.next IS NOT NULL THEN 'ready' END),
  t.next = CASE WHEN t.next IS NOT NULL THEN 'verifying' END,
  t.next_queue = CASE WHEN t.next IS NULL THEN null
    WHEN t.uses > 0 THEN t.lane + ':rechecking' ELSE t.lane + ':verifying' END
