// The attempt that an agent's claim began.
MATCH (r:Run {key: $run})
WITH r
MATCH (t:Task {key: $task})
WITH r, t WHERE t.agent
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.lease = $lease
RETURN r.id AS run, t.id AS task, a.number AS number, a.agent AS agent, a.outcome AS outcome,
  a.error AS error, r.secrets AS secrets, t.held_ms AS held_ms
