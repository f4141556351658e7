// Folds the start Decisions among some nodes into their attempts, with their evidence.
MATCH (f:Format) WHERE f.version = 1
WITH count(f) AS old WHERE old > 0
MATCH (d) WHERE ID(d) >= $from AND ID(d) < $until
WITH d WHERE d:Decision AND d.kind = 'start'
MATCH (d)-[:ABOUT]->(t)
WITH d, t
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.number = d.attempt
SET a.after = toInteger(last(split(d.id, '!')))
WITH d, a
CALL {
  WITH d, a
  MATCH (d)-[:BASED_ON]->(proof)
  CREATE (a)-[:BASED_ON]->(proof)
  RETURN count(proof) AS bound
}
DELETE d
