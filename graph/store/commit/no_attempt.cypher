// Takes back an attempt whose tool was never begun.
MATCH (a) WHERE ID(a) = t.latest
WITH t, a, [(t)-[:HAS_ATTEMPT]->(earlier) WHERE earlier.number = t.attempts | ID(earlier)] AS before
SET t.latest = head(before)
DELETE a
