// Adds one record that spends nothing to the journal of a held task. `written` makes a repeat of
// this write do nothing. No effect begins in a task that is being cancelled. $x is a list, which is
// quicker to parse: the task's node, the lease, the record's number, the run's node, whether it
// begins an effect, its kind, name, journal, fields and result, and the actor.
MATCH (t), (r) WHERE ID(t) = $x[0] AND ID(r) = $x[3] AND t.lease = $x[1] AND coalesce(t.written, 0) < $x[2]
  AND NOT ($x[4] AND (r.cancel OR t.called_off IS NOT NULL))
SET r.seq = r.seq + 1, r.updated = timestamp(), t.written = $x[2], t.records = coalesce(t.records, 0) + 1,
  t += $values
CREATE (:Event:Step {
  run: intern(r.uid), seq: r.seq, kind: intern($x[5]), task: intern(t.id), attempt: t.attempts,
  note: $x[6], actor: intern($x[10]), at: r.updated, page: intern($x[7] + toString((t.records - 1) / $page)),
  fields: $x[8], result: $x[9]
})
RETURN r.limited AS limited
