// The agent tasks of a run that are claimed, ready, or about to be: the most urgent first.
MATCH (r:Run {key: $run})
WITH r WHERE r.has_agents
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.agent AND t.state IN ['ready', 'running', 'recovering'] AND t.id = coalesce($task, t.id)
RETURN t.key AS key
ORDER BY t.state = 'running' DESC, t.queue IS NULL, coalesce(t.priority, 0) DESC, t.position LIMIT $limit
