// The tasks whose verified outputs may hold a file with one of some digests.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.checked AND (t.depth > 0 OR outdegree(t, 'DEPENDS_ON') > 0)
WITH t
MATCH (t)-[:HAS_ATTEMPT]->(a)<-[:CHECKED]-(v) WHERE ID(v) = t.proof
WITH t, a, v.outputs AS outputs
WHERE outputs STARTS WITH 'sha256:' OR any(digest IN $digests WHERE outputs CONTAINS digest)
RETURN t.id AS id, t.spec AS spec, a.cwd AS cwd, t.depth IS NOT NULL AS is_repair, outputs
