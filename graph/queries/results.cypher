// The results of a task's prerequisites.
MATCH (dependent:Task {key: $task})
WITH dependent
MATCH (dependent)-[:DEPENDS_ON]->(t)
WITH t
//> attempt
RETURN t.id AS task, a.result AS result
