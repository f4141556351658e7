// The latest Failure of a task's latest attempt, with the output that shows it.
//> task
//> attempt
WITH t, a
MATCH (a)-[:CAUSED]->(f)
WITH t, a, f ORDER BY f.at DESC LIMIT 1
RETURN ID(f) AS node, f.id AS id, f.signature AS signature, f.message AS message, f.excerpt AS excerpt,
  f.category AS category, a.exit_code AS exit_code, a.log AS log,
  [(a)<-[:CHECKED]-(v) WHERE v.id = f.id | v.checks] AS checks
