// Starts an attempt at each named task that may start. One write is atomic, so of any number of
// racers exactly one finds the task ready.
//> named
WHERE r.state = 'running' AND NOT r.cancel AND r.marking = 0
  // Ready, and not waiting out a backoff.
  AND t.queue = t.lane + ':ready'
  AND t.unmet = 0
  // Agents, who choose their own lease, take only their tasks, and executors only theirs.
  AND (t.agent IS NULL) = ($held_ms IS NULL)
  // An effect is never tried again without a permit that names the last attempt. Raising
  // t.attempts below uses the permit up.
  AND (t.effect <> 'external' OR t.attempts = 0 OR t.permit = t.attempts)
//> admit
UNWIND winners AS winner
WITH r, now, winner.task AS t, winner.resources AS resources
SET t.attempts = t.attempts + 1, t.fence = t.fence + 1, t.reason = null,
  t.began = coalesce(t.began, now)
WITH r, now, t, resources
CREATE (t)-[:HAS_ATTEMPT]->(:Attempt {
    id: r.id + '/' + t.id + '#' + toString(t.attempts), number: t.attempts, fence: t.fence,
    lease: $lease, agent: $actor, started: now, cwd: $place.cwd, confined: $place.confined,
    permit: CASE WHEN t.permit = t.attempts - 1 THEN t.permit_from END
  }),
  (d:Decision {
    id: r.id + '/' + t.id + '!' + toString(t.seq), kind: 'start', choice: 'running',
    attempt: t.attempts, actor: $actor, at: now
  })-[:ABOUT]->(t)
FOREACH (resource IN resources | CREATE (resource)-[:HELD_BY]->(t))
WITH r, now, collect({task: t, decision: d, resources: resources}) AS starts
// A rate counts the starts in the period that ends now.
CALL {
  WITH now, starts
  UNWIND starts AS begun
  UNWIND begun.resources AS limited
  WITH now, limited WHERE limited.rate > 0
  WITH now, limited, collect(now) AS fresh
  SET limited.starts = [at IN limited.starts WHERE at > now - limited.period_ms] + fresh
  RETURN count(limited) AS counted
}
// The Decision is bound to the very Verifications that let the task start.
CALL {
  WITH starts
  UNWIND starts AS begun
  WITH begun.task AS t, begun.decision AS d
  //> bind
}
WITH r, now,
  [begun IN starts | {task: begun.task, to: 'running', kind: 'started', lease: $lease,
    held_ms: $held_ms}] AS moves
//> record
UNWIND moves AS move
WITH r, now, move.task AS t
//> claimed
