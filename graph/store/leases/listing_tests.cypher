// A row if an agent's task waits only for the list of its tests, which is being made.
MATCH (r:Run {key: $run})
WITH r WHERE r.has_agents
MATCH (r)-[:HAS_TASK]->(t) WHERE t.agent AND t.state = 'waiting' AND t.unmet = 1
WITH t
MATCH (t)-[:DEPENDS_ON]->(p)
WHERE p.id = t.id + '.tests' AND p.state IN ['ready', 'running', 'verifying']
RETURN t.id AS task LIMIT 1
