// The ids of the Verifications that a task's latest attempt started on. Each names its task.
//> task
//> attempt
MATCH (a)-[:BASED_ON]->(v)
RETURN string.join(collect(v.id), ' ') AS verifications
