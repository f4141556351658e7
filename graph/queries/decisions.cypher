// A task's latest decisions, each with the evidence that was bound to it when it was made.
MATCH (t:Task {key: $task})
WITH t
MATCH (t)<-[:ABOUT]-(d:Decision)
WITH d ORDER BY d.at DESC LIMIT $limit
RETURN d {.id, .kind, .choice, .reason, .observed, .options, .attempt, .actor, .at,
    seq: ID(d)} AS decision,
  [(d)-[:BASED_ON]->(e) | e {.id, .passed, .message, .version, labels: labels(e)}] AS evidence
