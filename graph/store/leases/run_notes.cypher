// The latest notes and facts of a run, or of one of its tasks.
//> run
MATCH (r)-[:HAS_MEMO]->(m)
WHERE m.task = coalesce($task, m.task) AND NOT coalesce(m.until <= timestamp(), false)
WITH m ORDER BY m.at DESC LIMIT $limit
RETURN m.task AS task, m.attempt AS attempt, coalesce(m.kind, 'fact') AS kind,
  coalesce(m.message, m.reason) AS text
