// The latest Failure of any of a task's attempts.
MATCH (t:Task {key: $task})
WITH t
MATCH (t)-[:HAS_ATTEMPT]->()-[:CAUSED]->(f)
WITH f ORDER BY f.at DESC LIMIT 1
RETURN f.id AS id, f.signature AS signature, f.at AS at
