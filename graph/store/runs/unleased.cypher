// Some of a run's tasks that are in the states $wanted, and that nobody holds.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.lease IS NULL AND t.state IN $wanted
RETURN t.key AS key LIMIT $limit
