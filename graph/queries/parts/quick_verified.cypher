// Makes each task t verified by v, and readies the tasks that waited only for these.
SET t.state = 'verified', t.seq = r.seq + 1, t.lease = null, t.alarm = null, t.lapses = null,
  t.verification = v.id, t.proof = ID(v), t.expires = now + t.fresh_ms
WITH r, now, collect(t) AS done
CALL {
  WITH done
  UNWIND done AS prerequisite
  MATCH (prerequisite)<-[:DEPENDS_ON]-(dependent)
  WITH dependent, count(prerequisite) AS met
  SET dependent.unmet = dependent.unmet - met
  RETURN collect(dependent) AS lowered
}
WITH r, now, done, [d IN lowered WHERE d.unmet = 0 AND d.state = 'waiting'] AS freed
CREATE (:Event {
  run: r.uid, seq: r.seq + 1, kind: $kind, was: $was, to: 'verified', attempt: 1, outcome: $outcome,
  tasks: [t IN done | t.id], actor: $actor, at: now
})
FOREACH (t IN freed |
  SET t.state = CASE WHEN t.asks IS NULL THEN 'ready' ELSE 'held' END, t.seq = r.seq + 1,
    t.queue = CASE WHEN t.asks IS NULL THEN t.lane + ':ready' ELSE r.uid + ':held' END
)
WITH r, now, done, freed, size([t IN freed WHERE t.asks IS NOT NULL]) AS held
FOREACH (i IN range(0, size(freed) - 1, $pack) |
  CREATE (:Event {
    run: r.uid, seq: r.seq + size(done) + i + 1, kind: 'unblocked', was: 'waiting',
    tasks: [t IN freed[i..i + $pack] | t.id], to: [t IN freed[i..i + $pack] | t.state],
    attempt: [t IN freed[i..i + $pack] | t.attempts], actor: $actor, at: now
  })
)
SET r.seq = r.seq + size(done) + size(freed), r.updated = now,
  r.counts = [
    r.counts[0] - size(freed), r.counts[1] + held, r.counts[2] + size(freed) - held,
    r.counts[3] - CASE WHEN $checked THEN 0 ELSE size(done) END,
    r.counts[4] - CASE WHEN $checked THEN size(done) ELSE 0 END, r.counts[5] + size(done)
  ] + r.counts[6..]
WITH r, now, done
//> run_state
RETURN [t IN done | t.key] AS tasks
