// Revokes every version of a procedure, and finds the runs in which its repairs are under way.
MATCH (p:Procedure) WHERE p.id = $id
SET p.state = 'revoked', p.decided_by = $actor, p.decided = timestamp()
WITH p
MATCH (p)-[:APPLIED_AS]->(repair) WHERE repair.open
WITH repair
MATCH (repair)-[:INSERTED]->(t)<-[:HAS_TASK]-(r)
RETURN r.key AS run, collect(t.key) AS tasks
