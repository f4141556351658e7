// Adds one record that spends nothing to the journal of a held task. `written` makes a repeat of
// this write do nothing. No effect begins in a task that is being cancelled.
MATCH (t) WHERE ID(t) = $node AND t.lease = $lease AND coalesce(t.written, 0) < $number
WITH t, coalesce(t.records, 0) AS place
MATCH (r) WHERE ID(r) = $run AND NOT ($begins AND (r.cancel OR t.called_off IS NOT NULL))
SET r.seq = r.seq + 1, r.updated = timestamp(), t.written = $number, t.records = place + 1, t += $values
CREATE (:Event:Step {
  run: intern(r.uid), seq: r.seq, kind: intern($kind), task: intern(t.id), attempt: t.attempts,
  note: $name, actor: intern($actor), at: r.updated, page: intern($journal + toString(place / $page)),
  fields: $fields, result: $result
})
RETURN r.limited AS limited, size(labels(CASE WHEN $merges THEN r END)) AS merged
