// The latest other failures with a signature, those that a procedure resolved first.
MATCH (f:Failure {signature: $signature})
// One that was kept from a pruned run may have the id of a later run's.
WITH f WHERE (f.id <> $id OR indegree(f, 'CAUSED') + indegree(f, 'KEEPS') = 0)
  AND f.at <= coalesce($before, f.at)
WITH f ORDER BY outdegree(f, 'RESOLVED_BY') DESC, f.at DESC LIMIT $limit
RETURN
  //> past_failure
  [(f)-[:RESOLVED_BY]->(p) | p.id] AS resolved_by,
  [(f)-[:RESOLVED_BY]->(fix) WHERE coalesce(fix.state, '') <> 'revoked' | fix.definition] AS fixes
