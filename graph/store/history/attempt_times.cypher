// When the attempts of some tasks ran, and when they were judged.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t
MATCH (t)-[:HAS_ATTEMPT]->(a)
RETURN t.id AS task, a.number AS number, a.started AS started, a.ended AS ended, a.agent AS agent,
  [(a)<-[:CHECKED]-(v) | v {.id, .at, .passed, .agent, checks: coalesce(v.checks, '[]')}] AS verdicts
