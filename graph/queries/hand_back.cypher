// Ends the lease on the tasks of a batch that its executor has not begun, and takes back their
// attempts. One that was marked stale meanwhile is not among them.
//> fenced
  AND t.state = 'running' AND t.review IS NULL
//> attempt
WITH r, now, t, a
MATCH (t)<-[:ABOUT]-(d:Decision) WHERE d.kind = 'start' AND d.attempt = a.number
SET t.attempts = t.attempts - 1, t.latest = null, t.began = CASE WHEN t.began < a.started THEN t.began END
DELETE a, d
WITH r, now, collect({task: t, to: 'ready', kind: 'handed_back'}) AS moves
//> record
RETURN [move IN moves | move.task.key] AS tasks
