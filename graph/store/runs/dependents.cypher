// The tasks that need a task directly.
MATCH (t:Task {key: $task})
WITH t
MATCH (t)<-[:DEPENDS_ON]-(dependent) WHERE dependent.state = 'waiting'
RETURN dependent.id AS id
