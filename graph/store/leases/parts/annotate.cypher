// Writes an Event that moves nothing. Takes r, now, t, a, and its kind and note.
CREATE (:Event {run: r.uid, seq: r.seq + 1, kind: kind, task: t.id, attempt: a.number, note: note,
  actor: $actor, at: now})
SET r.seq = r.seq + 1, r.updated = now
