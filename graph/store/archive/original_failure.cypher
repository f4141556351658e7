// In a copy: the number that a task's latest Failure has in the tenant's graph.
//> task
MATCH (t)-[:HAS_ATTEMPT]->()-[:CAUSED]->(f)
RETURN f.original AS node ORDER BY f.at DESC LIMIT 1
