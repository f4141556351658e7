// The results of $lister since $task was last verified, or else its latest. One that was made while
// that task was at work may lack the very tests that it has had left out.
MATCH (t:Task {key: $task})
WITH t, [(t)-[:HAS_ATTEMPT]->()<-[:CHECKED]-(v) WHERE ID(v) = t.proof | v.at] AS verified
MATCH (lister:Task {key: $lister})
WITH lister, verified
MATCH (lister)-[:HAS_ATTEMPT]->(a)
WHERE a.outcome = 'succeeded' AND (a.started > coalesce(verified[0], 0) OR a.number = lister.attempts)
RETURN a.result AS result
