// Keeps a signal in its mailbox. If a task is suspended for one, it is that task's, and wakes it.
CALL {
  WITH now
  UNWIND $listeners AS queue
  MATCH (t:Task {queue: queue})
  WITH now, t WHERE $box IN t.listens AND coalesce(t.alarm, now + 1) > now
  WITH t LIMIT 1
  RETURN collect(t) AS woken
}
SET r.seq = r.seq + 1, r.updated = now, r.unread = coalesce(r.unread, 0) + 1 - size(woken)
CREATE (:Event:Signal {
  run: intern(r.uid), seq: r.seq, kind: 'signal', note: $name, actor: intern($actor), at: now,
  key: $signal, box: $box + coalesce(head([reader IN woken | reader.key]), ''), value: $value
})
//> wake
