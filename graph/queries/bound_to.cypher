// The ids of the Verifications that a task's latest attempt started on. Each names its task.
MATCH (t:Task {key: $task})
WITH t
MATCH (t)<-[:ABOUT]-(d:Decision) WHERE d.kind = 'start' AND d.attempt = t.attempts
WITH d
MATCH (d)-[:BASED_ON]->(v)
RETURN string.join(collect(v.id), ' ') AS verifications
