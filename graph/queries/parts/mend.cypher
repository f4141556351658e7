// Inserts a repair by $procedure as prerequisites of the one task in $items, and rules on it.
// Takes r.
WITH r WHERE NOT r.cancel AND r.loaded = $offset
//> new_tasks
WITH r, now, moves, $items[0] AS item
MATCH (t:Task {key: item.task})
WITH r, now, moves, item, t
MATCH (p:Procedure {key: $procedure.key})
WITH r, now, moves, item, t, p
MATCH (t)-[:HAS_ATTEMPT]->()-[:CAUSED]->(cause) WHERE cause.id = $failure
CREATE (p)-[:APPLIED_AS]->(repair:Repair {
  attempt: t.attempts, signature: cause.signature, withdrawal: $withdrawal, open: true,
  blamed: false, by_hand: item.seen IS NOT NULL, at: now
})-[:MENDS]->(t), (repair)-[:AFTER]->(cause)
SET t.unmet = t.unmet + size(moves), t.mended = true,
  t.tried = coalesce(t.tried, []) + [p.key + ' ' + cause.signature]
FOREACH (once IN CASE WHEN p.draft THEN [1] ELSE [] END |
  CREATE (p)-[:LEARNED_FROM]->(cause)
  SET p.terms = p.terms + ' ' + cause.terms
)
WITH r, now, item, t, repair, moves
UNWIND moves AS added
WITH r, now, item, t, repair, added.task AS step
CREATE (repair)-[:INSERTED]->(step), (t)-[:DEPENDS_ON {inserted: true}]->(step)
WITH r, now, item, t, count(step) AS steps
//> decide
