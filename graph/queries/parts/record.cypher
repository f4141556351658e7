// Moves tasks, writes one numbered Event for each move, and settles the run's counts and state.
// Takes and leaves r, now and moves: maps of {task, to, kind}, and optionally lease, held_ms,
// delay, outcome, note and detail. With no moves, the query ends here without rows.
WITH r, now, moves WHERE size(moves) > 0
UNWIND range(0, size(moves) - 1) AS i
WITH r, now, r.seq + i + 1 AS seq, moves[i] AS move
WITH r, now, seq, move, move.task AS t
// A task with doubtful evidence goes to the verifier first, and remembers where it was bound.
WITH r, now, seq, move, t,
  t.review IS NOT NULL AND move.to IN ['ready', 'verifying', 'verified', 'failed'] AS diverted
WITH r, now, seq, move, t, diverted, t.state AS was,
  CASE
    WHEN r.cancel AND (diverted OR move.to <> 'verified') THEN 'cancelled'
    WHEN t.unmet > 0 AND (diverted OR move.to = 'ready') THEN 'waiting'
    WHEN diverted THEN 'verifying'
    WHEN move.to <> 'ready' THEN move.to
    WHEN t.asks IS NOT NULL THEN 'held'
    ELSE 'ready'
  END AS to
WITH r, now, seq, move, t, diverted, was, to, to IN ['ready', 'verifying', 'recovering'] AS due,
  NOT diverted AND coalesce(move.delay, 0) > 0 AS delayed
SET t.state = to, t.seq = seq, t.lease = move.lease, t.held_ms = move.held_ms,
  t.bound_for = CASE WHEN diverted THEN coalesce(t.bound_for, move.to) END,
  t.lapses = CASE WHEN to = was THEN t.lapses END,
  t.alarm = CASE
    WHEN move.lease IS NOT NULL THEN now + coalesce(move.held_ms, t.lease_ms)
    WHEN due AND delayed THEN now + move.delay
  END,
  t.queue = CASE
    WHEN to = 'failed' AND (t.excused OR t.optional) THEN null
    WHEN to IN ['held', 'uncertain', 'failed'] THEN r.uid + ':' + to
    WHEN to = 'verifying' AND t.uses > indegree(t, 'HELD_BY') THEN t.lane + ':rechecking'
    WHEN due AND NOT delayed THEN t.lane + ':' + to
  END
CREATE (:Event {
  run: r.uid, seq: seq, kind: move.kind, task: t.id, was: was, to: to, attempt: t.attempts,
  outcome: move.outcome, note: move.note, detail: move.detail, actor: $actor, at: now
})
WITH r, now, collect({task: t, to: to}) AS moves, collect(was) AS left, collect(to) AS entered,
  collect(CASE WHEN t.optional AND to = 'failed' THEN 1 END) AS excused,
  collect(CASE WHEN t.optional AND was = 'failed' THEN 1 END) AS unexcused
WITH r, now, moves, left, entered, excused, unexcused,
//> merging
SET r.seq = r.seq + size(moves), r.updated = now,
  r.excused = r.excused + size(excused) - size(unexcused),
  r.counts = [i IN range(0, size($states) - 1) | r.counts[i]
    + size([state IN entered WHERE state = $states[i]])
    - size([state IN left WHERE state = $states[i]])]
WITH r, now, moves
//> run_state
WITH r, now, moves
