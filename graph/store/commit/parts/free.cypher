// Plays the stored moves of the tasks in `freed`.
WITH r, now, freed, r.seq + 1 AS seq, [t IN freed | t.next] AS entered
FOREACH (t IN freed |
  SET t.state = t.next, t.queue = t.next_queue, t.next = null, t.next_queue = null, t.seq = seq
)
SET r.seq = r.seq + size(entered), r.counts = [i IN range(0, size($states) - 1) | r.counts[i]
  + size([state IN entered WHERE state = $states[i]]) - CASE WHEN i = $waiting THEN size(entered) ELSE 0 END]
FOREACH (i IN range(0, size(freed) - 1, $pack) |
  CREATE (:Event {
    run: intern(r.uid), seq: seq + i, kind: intern('unblocked'), was: intern('waiting'),
    tasks: [t IN freed[i..i + $pack] | t.id], to: [state IN entered[i..i + $pack] | intern(state)],
    attempt: [t IN freed[i..i + $pack] | t.attempts], actor: intern($actor), at: now
  })
)
WITH r, now, freed
