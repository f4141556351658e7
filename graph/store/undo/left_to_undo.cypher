// The next few of a run's tasks that undo, and are not verified.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.undoes IS NOT NULL AND t.state <> 'verified'
RETURN t.id AS id, t.key AS key ORDER BY t.position LIMIT $limit
