// Adds the next chunk of a loading run, exactly once, each task in the state that it starts in.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $offset
//> create_tasks
WITH r, now, count(t) AS added
//> use
CREATE (:Event {
  run: r.uid, seq: r.seq + 1, kind: 'added', attempt: 0, tasks: [new IN $tasks | new[1]],
  to: [new IN $tasks | $kinds[new[5]].state], detail: $details, actor: $actor, at: now
})
WITH r, now, added,
//> merging
SET r.seq = r.seq + added, r.updated = now,
  r.counts = [i IN range(0, size($counts) - 1) | r.counts[i] + $counts[i]]
