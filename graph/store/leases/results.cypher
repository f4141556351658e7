// How each of a task's prerequisites ended, but for those that a repair inserted.
MATCH (dependent:Task {key: $task})
WITH dependent
MATCH (dependent)-[:DEPENDS_ON]->(t) WHERE coalesce(t.depth, 0) <= coalesce(dependent.depth, 0)
WITH t ORDER BY t.position
RETURN t.id AS task, t.state AS state, t.reason AS reason,
  head([(t)-[:HAS_ATTEMPT]->(a) WHERE a.number = t.attempts AND t.state = 'verified' | a.result]) AS result
