// Adds a, the task's latest attempt.
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.number = t.attempts
