// The latest Failure of any of a task's attempts.
//> task
MATCH (t)-[:HAS_ATTEMPT]->()-[:CAUSED]->(f)
WITH f ORDER BY f.at DESC LIMIT 1
RETURN f.id AS id, f.signature AS signature, f.at AS at
