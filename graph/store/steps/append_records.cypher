// As append_record, for one record each of some tasks. What they spent is added to their `payers`:
// the task, its ancestors and its run.
UNWIND $writes AS w
MATCH (t) WHERE ID(t) = w.node
WITH t, w WHERE t.lease = w.lease AND coalesce(t.written, 0) < w.number
MATCH (r) WHERE ID(r) = w.run
WITH r, t, w WHERE NOT (w.begins AND (
  //> begins_nothing
))
WITH r, collect([t, w, coalesce(t.records, 0)]) AS own
WITH r, own, r.seq AS base, timestamp() AS now
SET r.seq = base + size(own), r.updated = now
WITH r, own, base, now
UNWIND range(0, size(own) - 1) AS i
WITH r, now, base + i + 1 AS seq, own[i][0] AS t, own[i][1] AS w, own[i][2] AS place
SET t.written = w.number, t.records = place + 1, t += w.values
CREATE (:Event:Step {
  run: intern(r.uid), seq: seq, kind: intern(w.kind), task: intern(t.id), attempt: t.attempts,
  note: w.name, actor: intern($actor), at: now, page: intern(w.journal + toString(place / $page)),
  fields: w.fields, result: w.result
})
WITH collect([w.node, r.limited]) AS taken, collect(CASE WHEN w.usage IS NOT NULL THEN w END) AS paid,
  count(labels(CASE WHEN $merges THEN r END)) AS merged
CALL {
  WITH paid
  UNWIND paid AS one
  UNWIND one.payers AS node
  WITH node, sum(one.usage[0]) AS cost, sum(one.usage[1]) AS input, sum(one.usage[2]) AS output
  MATCH (payer) WHERE ID(payer) = node
  SET payer.cost = coalesce(payer.cost, 0) + toInteger(cost),
    payer.input_tokens = coalesce(payer.input_tokens, 0) + toInteger(input),
    payer.output_tokens = coalesce(payer.output_tokens, 0) + toInteger(output)
  WITH payer WHERE payer.uid IS NOT NULL AND (
    //> reached
  )
  SET payer.exhausted = true
  RETURN count(payer) AS exhausted
}
RETURN taken
