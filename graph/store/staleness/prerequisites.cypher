// How the prerequisites of some tasks stand, but for those that a repair inserted.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t
MATCH (t)-[:DEPENDS_ON]->(p) WHERE p.depth IS NULL
WITH t, p, CASE WHEN p.state = 'verified' THEN p.proof ELSE -1 END AS proof
RETURN t.id AS dependent, p.id AS task, p.state AS state,
  [(p)-[:HAS_ATTEMPT]->(a)<-[:CHECKED]-(v) WHERE ID(v) = proof | {
    evidence: [ID(v), v.id], origin: coalesce(a.kept_from, a.id), result: a.result, outputs: v.outputs
  }] AS verified
