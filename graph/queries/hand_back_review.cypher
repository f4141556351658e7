// Ends the lease on the tasks of a batch that its verifier has not begun. One that was marked
// stale meanwhile, or whose run was cancelled, is not among them.
//> fenced
  AND t.state = 'verifying' AND t.overtaken IS NULL AND r.marking = 0 AND NOT r.cancel
SET t.lease = null, t.alarm = null, t.queue = t.lane + ':verifying'
RETURN collect(t.key) AS tasks
