// The nodes of all a run's tasks.
//> run
MATCH (r)-[:HAS_TASK]->(t)
RETURN collect(ID(t)) AS nodes
