// From here on the run takes no claim, and every move but a verdict of success ends in cancelled.
MATCH (r:Run {key: $run})
WHERE r.state IN ['running', 'paused', 'blocked', 'failed'] AND NOT r.cancel
WITH r, timestamp() AS now, r.seq + 1 AS seq
CREATE (:Event {run: r.uid, seq: seq, kind: 'cancel_requested', actor: $actor, at: now})
SET r.cancel = true, r.seq = seq
WITH r, now
//> run_state
WITH r
RETURN r.state AS state
