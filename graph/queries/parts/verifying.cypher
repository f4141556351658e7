// The tasks that this verifier holds, unless evidence went stale while it looked.
//> fenced
  AND t.state = 'verifying' AND t.overtaken IS NULL AND r.marking = 0
WITH r, now, t, item, item.verification AS seen
//> attempt
