// Leases tasks that wait for a verifier, and must first get back the resources that they use.
//> named
WHERE NOT r.cancel AND r.marking = 0 AND t.queue = t.lane + ':rechecking'
//> admit
UNWIND winners AS winner
WITH r, now, winner.task AS t, winner.resources AS resources
FOREACH (resource IN resources | CREATE (resource)-[:HELD_BY]->(t))
//> lease
