// Records, once, that this attempt takes over from another agent's, or from an interrupted one.
//> fenced
MATCH (t)-[:HAS_ATTEMPT]->(earlier) WHERE earlier.number = a.number - 1
WITH r, now, t, a, earlier, 'handoff' AS kind, 'from ' + earlier.agent + ' to ' + a.agent AS note
WHERE a.taken_over IS NULL AND (earlier.outcome = 'interrupted' OR earlier.agent <> a.agent)
MERGE (giver:Agent {name: earlier.agent})
MERGE (taker:Agent {name: a.agent})
CREATE (giver)-[:HANDED_OFF_TO {attempt: a.id, at: now}]->(taker)
SET a.taken_over = true
//> annotate
