// The task t. See run.cypher.
MATCH (t:Task {key: $task})
WITH t
