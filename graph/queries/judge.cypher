// Stores the verifier's verdicts, and with them readies the tasks that waited for these.
//> fenced
  AND t.state = 'verifying'
MERGE (g:Agent {key: $actor_key}) ON CREATE SET g.name = $actor
WITH r, now, t, item, g
//> attempt
SET a.outcome = CASE WHEN item.verification.passed THEN a.outcome ELSE 'rejected' END
//> failure
//> verification
WITH r, now, collect(CASE WHEN item.verification.passed
  THEN {task: t, to: 'verified', kind: 'verified'}
  ELSE {task: t, to: 'recovering', kind: 'rejected', outcome: 'rejected', note: item.failure.message}
END) AS moves
//> unblock
//> record
//> release
RETURN [move IN moves WHERE move.task.key IN $keys | move.task.key] AS tasks
