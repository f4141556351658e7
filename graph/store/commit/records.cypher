// Adds to the journal of the task $writer. Each record is an event too.
MATCH (t) WHERE ID(t) = $writer
WITH r, now, t, r.seq AS seq, coalesce(t.records, 0) AS before
SET r.seq = seq + size($records), r.updated = now, t.records = before + size($records)
WITH r, now, t, seq, before
UNWIND range(0, size($records) - 1) AS i
WITH r, now, t, seq + i + 1 AS seq, before + i AS place, $records[i] AS w
CREATE (:Event:Step {
  run: intern(r.uid), seq: seq, kind: intern(w.kind), task: intern(t.id), attempt: t.attempts,
  note: w.name, actor: intern($actor), at: now, page: intern($journal + toString(place / $page)),
  fields: w.fields, result: w.result
})
WITH r, now, count(*) AS done
