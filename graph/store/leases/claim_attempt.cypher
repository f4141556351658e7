// The attempt that an agent's claim began.
//> run
MATCH (t:Task {key: $task})
WITH r, t WHERE t.agent
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.lease = $lease
RETURN r.id AS run, t.id AS task, a.number AS number, a.agent AS agent,
  r.secrets AS secrets, t.held_ms AS held_ms
