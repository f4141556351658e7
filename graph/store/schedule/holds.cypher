// The tasks that are under a lease, with their latest attempts' agents.
MATCH (t:Task) WHERE t.alarm > 0
WITH t WHERE t.lease IS NOT NULL
WITH t LIMIT $limit
MATCH (t)<-[:HAS_TASK]-(r)
RETURN r.key AS run_key, r.id AS run, t.id AS task, t.state AS state, t.lease AS lease,
  t.attempts AS attempt,
  t.agent IS NOT NULL AS for_agent, t.alarm - timestamp() AS left_ms,
  [(t)-[:HAS_ATTEMPT]->(a) WHERE a.number = t.attempts | a.agent] AS agents
