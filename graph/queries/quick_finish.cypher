// What finish does, for attempts that succeeded and go on to the verifier. An item is a task, its
// result, its log and its exit code.
//> quick_held
SET a.outcome = 'succeeded', a.ended = now, a.result = item[1], a.log = item[2], a.exit_code = item[3],
  a.code = $code, t.state = 'verifying', t.seq = r.seq + 1, t.lease = null, t.alarm = null,
  t.queue = t.lane + ':verifying'
WITH r, now, collect(t) AS ended
CREATE (:Event {
  run: r.uid, seq: r.seq + 1, kind: 'finished', was: 'running', to: 'verifying', attempt: 1,
  outcome: 'succeeded', tasks: [t IN ended | t.id], actor: $actor, at: now
})
SET r.seq = r.seq + size(ended), r.updated = now,
  r.counts = r.counts[0..3] + [r.counts[3] - size(ended), r.counts[4] + size(ended)] + r.counts[5..]
RETURN [t IN ended | t.key] AS tasks
