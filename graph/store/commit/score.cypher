// Here t is a Repair. When an operator's has worked, its draft becomes a proposed Procedure, and so
// does one that stands for it and for others that have worked.
SET t.open = v.open, t.blamed = v.blamed
WITH t, v
MATCH (cause)<-[:AFTER]-(t)<-[:APPLIED_AS]-(p)
FOREACH (once IN CASE WHEN v.worked THEN [1] ELSE [] END | CREATE (cause)-[:RESOLVED_BY]->(p))
WITH v, p, [(cause)-[:SHOWS]->(shown) WHERE v.worked | shown] AS faults
FOREACH (mended IN faults | SET mended:Noted)
WITH p, sum(toInteger(v.worked)) AS successes, sum(v.failures) AS failures
SET p.successes = p.successes + successes, p.failures = p.failures + failures
WITH p, successes WHERE successes > 0
FOREACH (once IN CASE WHEN p.draft THEN [1] ELSE [] END |
  SET p.state = 'proposed', p.listed = true, p.draft = null
)
WITH p
MATCH (p)<-[:LEARNED_FROM]-(general) WHERE general.draft
//> propose_general
