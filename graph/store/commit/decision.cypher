// A Decision rests on the latest attempt with all that it left, and on what the ruling names.
CREATE (t)<-[:ABOUT]-(d:Decision {
  id: r.id + '/' + t.id + '!' + toString(t.seq), kind: v.kind, choice: v.to, reason: v.reason,
  observed: v.observed, options: v.options, actor: $actor, at: now
})
WITH t, v, d
CALL {
  WITH t, d
  MATCH (a) WHERE ID(a) = t.latest
  CREATE (d)-[:BASED_ON]->(a)
  WITH d, a
  MATCH (a)-[:CAUSED|CHECKED]-(left)
  CREATE (d)-[:BASED_ON]->(left)
  RETURN count(d) AS bound
}
CALL {
  WITH v, d
  UNWIND v.evidence AS named
  WITH d, named[0] AS node, named[1] AS id
  MATCH (further) WHERE ID(further) = node
  WITH d, further, id WHERE further.id = id
  CREATE (d)-[:BASED_ON]->(further)
  RETURN count(d) AS also_bound
}
UNWIND v.closes AS closed
MATCH (effect:Effect {key: closed[0]})
CREATE (d)-[:BASED_ON]->(effect)
SET effect.state = closed[1], effect.result = closed[2]
