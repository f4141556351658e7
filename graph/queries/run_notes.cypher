// The latest notes and facts of a run, or of one of its tasks.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t) WHERE t.attempts > 0 AND t.key = coalesce($task, t.key)
WITH t
MATCH (t)<-[:ABOUT]-(m:Memo) WHERE NOT coalesce(m.until <= timestamp(), false)
WITH t, m ORDER BY m.at DESC LIMIT $limit
RETURN t.id AS task, m.attempt AS attempt, coalesce(m.kind, 'fact') AS kind,
  coalesce(m.message, m.reason) AS text
