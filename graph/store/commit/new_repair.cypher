MATCH (cause) WHERE ID(cause) = v.cause
WITH now, t, v, cause
MATCH (p:Procedure {key: v.procedure})
CREATE (p)-[:APPLIED_AS]->(repair:Repair {
  attempt: t.attempts, signature: cause.signature, withdrawal: v.withdrawal, open: true,
  blamed: false, by_hand: v.by_hand, at: now
})-[:MENDS]->(t), (repair)-[:AFTER]->(cause)
FOREACH (once IN CASE WHEN p.draft THEN [1] ELSE [] END |
  CREATE (p)-[:LEARNED_FROM]->(cause)
  SET p.terms = p.terms + ' ' + cause.terms
)
WITH repair, v
UNWIND v.steps AS key
MATCH (step:Task {key: key})
CREATE (repair)-[:INSERTED]->(step)
