// Each task p, with the files of the attempt that it was verified for. One that has just gone stale
// still gives them: its dependents are reviewed after it.
WITH p, CASE WHEN p.state IN ['skipped', 'failed', 'cancelled'] THEN -1 ELSE p.proof END AS proof
RETURN p.id AS id, p.position AS position, coalesce(p.depth, 0) AS depth,
  [(p)-[:DEPENDS_ON]->(need) | need.id] AS needs,
  [(p)-[:HAS_ATTEMPT]->(a)<-[:CHECKED]-(v) WHERE ID(v) = proof AND a.files IS NOT NULL
    | a {.number, .started, .files}] AS verified
