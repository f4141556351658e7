// The latest decisions on a task and on its run, each with the evidence bound when it was made.
MATCH (t:Task {key: $task})<-[:HAS_TASK]-(r)
UNWIND [t, r] AS subject
MATCH (subject)<-[:ABOUT]-(d:Decision)
WITH d ORDER BY d.at DESC LIMIT $limit
RETURN d {.id, .kind, .choice, .reason, .observed, .options, .attempt, .actor, .at,
    seq: ID(d)} AS decision,
  [(d)-[:BASED_ON]->(e) | e {.id, .passed, .message, .version, .attempt, .number, labels: labels(e)}] AS evidence,
  [(d)-[:BASED_ON]->(v)-[:CHECKED]->(a) | [v.id, a.number]] AS checked
