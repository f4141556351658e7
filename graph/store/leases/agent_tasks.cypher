// The agent tasks of a run that are claimed, ready, or about to be: the most urgent first.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now WHERE r.has_agents
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.agent AND t.state IN ['ready', 'running', 'recovering'] AND t.id = coalesce($task, t.id)
WITH t, now ORDER BY t.state = 'running' DESC, t.queue IS NULL, coalesce(t.priority, 0) DESC, t.position LIMIT $limit
RETURN t.key AS key, t.id AS id, t.state AS state, t.lease AS lease, t.spec AS spec,
  CASE WHEN t.lease IS NULL THEN t.alarm - now END AS due_in_ms, now - t.began AS spent_ms,
  [(t)-[:HAS_ATTEMPT]->(a) WHERE a.number = t.attempts | {agent: a.agent, age_ms: now - a.started}]
    AS latest
