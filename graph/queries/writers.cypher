// The tasks whose verified outputs may hold a file with one of some digests.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t) WHERE t.checked AND outdegree(t, 'DEPENDS_ON') > 0
WITH t
MATCH (t)-[:HAS_ATTEMPT]->()<-[:CHECKED]-(v) WHERE v.id = t.verification
WITH t, v.outputs AS outputs
WHERE outputs STARTS WITH 'sha256:' OR any(digest IN $digests WHERE outputs CONTAINS digest)
RETURN t.id AS id, t.spec AS spec, outputs
