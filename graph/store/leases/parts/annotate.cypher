// Writes numbered Events that move nothing. Takes r, now and notes: maps of {task, kind, attempt}.
WITH r, now, notes WHERE size(notes) > 0
UNWIND range(0, size(notes) - 1) AS i
WITH r, now, r.seq + i + 1 AS seq, notes[i] AS entry
WITH r, now, seq, entry, entry.task AS t
CREATE (:Event {
  run: r.uid, seq: seq, kind: entry.kind, task: t.id, attempt: entry.attempt, note: entry.note,
  actor: $actor, at: now
})
WITH r, now, collect(t.key) AS noted
SET r.seq = r.seq + size(noted), r.updated = now
