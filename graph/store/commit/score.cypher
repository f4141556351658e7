// Here t is a Repair. When an operator's has worked, its draft becomes a proposed Procedure.
SET t.open = v.open, t.blamed = v.blamed
WITH t, v
MATCH (cause)<-[:AFTER]-(t)<-[:APPLIED_AS]-(p)
FOREACH (once IN CASE WHEN v.worked THEN [1] ELSE [] END | CREATE (cause)-[:RESOLVED_BY]->(p))
WITH p, sum(toInteger(v.worked)) AS successes, sum(v.failures) AS failures
SET p.successes = p.successes + successes, p.failures = p.failures + failures
WITH p, successes WHERE p.draft AND successes > 0
SET p.state = 'proposed', p.listed = true, p.draft = null
