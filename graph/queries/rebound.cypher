// The prerequisites that are verified now and were not when a task's latest attempt began, or the
// other way round: optional ones, and those that an extension added since.
MATCH (t:Task {key: $task})
WITH t
MATCH (t)<-[:ABOUT]-(d:Decision) WHERE d.kind = 'start' AND d.attempt = t.attempts
WITH t, [(d)-[:BASED_ON]->()-[:CHECKED]->()<-[:HAS_ATTEMPT]-(then) | then.position] AS bound
MATCH (t)-[link:DEPENDS_ON]->(p) WHERE p.depth IS NULL AND (p.optional OR link.inserted)
WITH p, bound WHERE (p.state = 'verified') <> (p.position IN bound)
RETURN p.id AS task, p.state AS state LIMIT 1
