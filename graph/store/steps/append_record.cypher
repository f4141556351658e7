// Adds one record that spends nothing to the journal of a held task. `written` makes a repeat of
// this write do nothing. No effect begins in a task that is being cancelled. A result would cost
// time, so it returns none, and requires what its sender believes about the run's budgets.
// $x has the record's number, kind, name, fields and result, the task's open steps and those of them
// that have a probe, and whether the run has a budget.
MATCH (t), (r) WHERE ID(t) = $node AND ID(r) = $run AND t.lease = $lease AND coalesce(t.written, 0) < $x[0]
  AND coalesce(r.limited, false) = $x[7]
  AND NOT ($x[1] = 'step_begun' AND (
  //> begins_nothing
))
SET r.seq = r.seq + 1, r.updated = timestamp(), t.written = $x[0], t.records = coalesce(t.records, 0) + 1,
  t.open_steps = $x[5], t.probed_steps = $x[6]
CREATE (:Event:Step {
  run: intern(r.uid), seq: r.seq, kind: intern($x[1]), task: intern(t.id), attempt: t.attempts,
  note: $x[2], actor: intern($actor), at: r.updated, page: intern($journal + toString((t.records - 1) / $page)),
  fields: $x[3], result: $x[4]
})
