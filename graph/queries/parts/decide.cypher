// Carries out item, a ruling on the task t: the Decision, its evidence and the move, in one write.
// Takes r, now, t and item.
CREATE (d:Decision {
  id: r.id + '/' + t.id + '!' + toString(t.seq), kind: item.kind, choice: item.to,
  reason: item.reason, observed: item.observed, options: item.options, actor: $actor, at: now
})-[:ABOUT]->(t)
SET t.reason = item.reason, t.decided_by = $request, t.restored_as = null,
  t.asks = coalesce(item.asks, CASE WHEN t.revoked AND item.kind <> 'approve' THEN 'start' END),
  t.permit = CASE WHEN item.permit IS NULL THEN t.permit ELSE t.attempts END,
  t.permit_from = coalesce(item.permit, t.permit_from)
SET t += item.changes
WITH r, now, collect({task: t, decision: d, item: item}) AS rulings
CALL {
  WITH r, now, rulings
  UNWIND rulings AS ruling
  WITH r, now, ruling.task AS t, ruling.decision AS d, ruling.item AS item
  //> attempt
  SET a.reconciled = CASE WHEN item.to = 'verifying' THEN true ELSE a.reconciled END,
    a.result = coalesce(item.result, a.result)
  //> failure
  CREATE (d)-[:BASED_ON]->(a)
  WITH d, a
  MATCH (a)-[:CAUSED|CHECKED]-(evidence)
  CREATE (d)-[:BASED_ON]->(evidence)
  RETURN count(d) AS bound
}
CALL {
  WITH rulings
  UNWIND rulings AS ruling
  UNWIND ruling.item.evidence AS named
  WITH ruling.decision AS d, named.node AS node, named.id AS id
  MATCH (further) WHERE ID(further) = node
  WITH d, further, id WHERE further.id = id
  CREATE (d)-[:BASED_ON]->(further)
  RETURN count(d) AS also_bound
}
CALL {
  WITH rulings
  UNWIND rulings AS ruling
  UNWIND ruling.item.closes AS closed
  WITH ruling.task AS t, ruling.decision AS d, closed
  MATCH (effect:Effect {key: closed.key})
  CREATE (d)-[:BASED_ON]->(effect)
  SET effect.state = closed.state, effect.result = closed.result,
    t.open_effects = [name IN t.open_effects WHERE name <> effect.id]
  RETURN count(effect) AS closed_effects
}
WITH r, now, [ruling IN rulings | {
  task: ruling.task, to: ruling.item.to, kind: ruling.item.kind, delay: ruling.item.delay_ms,
  note: ruling.item.reason, detail: ruling.item.detail
}] AS moves
//> blame
//> withdraw
//> unblock
//> record
//> release
RETURN [move IN moves | move.task.key] AS tasks
