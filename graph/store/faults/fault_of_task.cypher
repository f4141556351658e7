// The latest Failure of a task, and its Fault.
//> task
MATCH (t)-[:HAS_ATTEMPT]->()-[:CAUSED]->(f)
WITH f ORDER BY f.at DESC LIMIT 1
//> shown
