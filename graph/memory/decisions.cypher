// The latest decisions on a task and on its run, each with the evidence bound when it was made.
MATCH (t:Task {key: $task})<-[:HAS_TASK]-(r)
WITH [(t)<-[:ABOUT]-(ruled:Decision) | ruled] AS rulings,
  [(r)<-[:ABOUT]-(planned:Decision) | planned] AS plans,
  [(t)-[:HAS_ATTEMPT]->(started) WHERE started.after IS NOT NULL | started] AS starts
UNWIND rulings + plans + starts AS d
WITH d, coalesce(d.at, d.started) AS at ORDER BY at DESC LIMIT $limit
RETURN d {.id, .kind, .choice, .reason, .observed, .options, .number, .after, at: at,
    actor: coalesce(d.actor, d.agent), seq: ID(d)} AS decision,
  [(d)-[:BASED_ON]->(e) | e {.id, .passed, .message, .version, .attempt, .number, labels: labels(e),
    at: e.at, causes: indegree(e, 'CAUSED')}] AS evidence,
  [(d)-[:BASED_ON]->(v)-[:CHECKED]->(a) | [v.id, a.number]] AS checked
