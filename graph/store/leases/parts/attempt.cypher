// Adds a, the task's latest attempt.
MATCH (a) WHERE ID(a) = t.latest
