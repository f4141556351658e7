// What claim does, for a first attempt that needs no resource.
//> quick_run
  AND r.state = 'running'
UNWIND $tasks AS key
MATCH (t:Task {key: key})
WITH r, now, t
WHERE t.queue = t.lane + ':ready' AND t.unmet = 0 AND t.attempts = 0
  AND coalesce(t.uses, t.agent, t.depth, t.confined, t.checkpoint, t.baseline) IS NULL
CREATE (t)-[:HAS_ATTEMPT]->(a:Attempt {
    id: r.id + '/' + t.id + '#1', number: 1, fence: t.fence + 1, lease: $lease, agent: $actor,
    started: now
  }),
  (d:Decision {
    id: r.id + '/' + t.id + '!' + toString(t.seq), kind: 'start', choice: 'running', attempt: 1,
    actor: $actor, at: now
  })-[:ABOUT]->(t)
SET t.state = 'running', t.attempts = 1, t.fence = t.fence + 1, t.seq = r.seq + 1, t.began = now,
  t.lease = $lease, t.alarm = now + t.lease_ms, t.queue = null, t.reason = null, t.latest = ID(a)
WITH r, now, collect(t) AS started, collect(d) AS decisions
CREATE (:Event {
  run: r.uid, seq: r.seq + 1, kind: 'started', was: 'ready', to: 'running', attempt: 1,
  tasks: [t IN started | t.id], actor: $actor, at: now
})
WITH r, now, started, decisions,
//> merging
SET r.seq = r.seq + size(started), r.updated = now,
  r.counts = r.counts[0..2] + [r.counts[2] - size(started), r.counts[3] + size(started)] + r.counts[4..]
WITH r, started, decisions
CALL {
  WITH started, decisions
  UNWIND [i IN range(0, size(started) - 1) WHERE outdegree(started[i], 'DEPENDS_ON') > 0] AS i
  WITH started[i] AS t, decisions[i] AS d
  //> bind
}
RETURN [t IN started |
  //> quick_claimed
] AS tasks,
  //> run_context
