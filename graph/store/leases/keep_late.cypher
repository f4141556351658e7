// Keeps, as evidence only, a result that arrived after its attempt was given up.
//> run
WHERE r.archived IS NULL
MATCH (t:Task {key: $task})
WITH r, timestamp() AS now, t, 'late_result' AS kind, $note AS note
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.lease = $lease AND a.lapsed AND a.late_outcome IS NULL
SET a.late_outcome = note, a.late_result = $result, a.log = coalesce($log, a.log)
//> annotate
