// A page of the tasks whose evidence can go stale. A repair is done once, so its tasks cannot.
//> run
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.position > $after AND t.state IN $wanted AND t.depth IS NULL AND t.review IS NULL
  AND (t.checked OR t.expires IS NOT NULL OR t.spec CONTAINS '"tool":')
  AND t.attempts > coalesce(t.earlier_attempts, 0)
WITH t ORDER BY t.position LIMIT $limit
//> files
