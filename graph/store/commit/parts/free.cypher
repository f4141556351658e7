// Plays the stored moves of the tasks in `freed`.
FOREACH (i IN range(0, size(freed) - 1, $pack) |
  CREATE (:Event {
    run: intern(r.uid), seq: r.seq + i + 1, kind: intern('unblocked'), was: intern('waiting'),
    tasks: [t IN freed[i..i + $pack] | t.id], to: [t IN freed[i..i + $pack] | intern(t.next)],
    attempt: [t IN freed[i..i + $pack] | t.attempts], actor: intern($actor), at: now
  })
)
WITH r, now, freed, [t IN freed | t.next] AS entered
FOREACH (t IN freed |
  SET t.state = t.next, t.queue = t.next_queue, t.next = null, t.next_queue = null, t.seq = r.seq + 1
)
WITH r, now, freed, entered
SET r.seq = r.seq + size(entered), r.counts = [i IN range(0, size($states) - 1) | r.counts[i]
  + size([state IN entered WHERE state = $states[i]]) - CASE WHEN i = $waiting THEN size(entered) ELSE 0 END]
WITH r, now, freed
