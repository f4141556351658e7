// The Decision that a task's evidence is in doubt.
MATCH (a) WHERE ID(a) = t.latest
CREATE (t)<-[:ABOUT]-(d:Decision {
  id: r.id + '/' + t.id + '!' + v.marking, kind: 'stale', choice: 'verifying', reason: v.reason,
  actor: $actor, at: now
})-[:BASED_ON]->(a)
WITH t, d, a
MATCH (a)<-[:CHECKED]-(seen) WHERE ID(seen) = t.proof
CREATE (d)-[:BASED_ON]->(seen)
