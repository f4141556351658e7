// Keeps, as evidence only, a result that arrived after its attempt was given up.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
UNWIND $items AS item
MATCH (t:Task {key: item.task})
WITH r, now, t, item
MATCH (t)-[:HAS_ATTEMPT]->(a)
WHERE a.lease = $lease AND a.lapsed AND a.late_outcome IS NULL
SET a.late_outcome = item.outcome, a.late_result = item.result, a.log = coalesce(item.log, a.log)
WITH r, now, collect({task: t, kind: 'late_result', attempt: a.number, note: item.outcome}) AS notes
//> annotate
RETURN noted AS tasks
