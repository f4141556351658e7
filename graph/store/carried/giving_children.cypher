// A task's verified children that may have outputs.
//> task
MATCH (t)-[:CALLED]->(p) WHERE p.state = 'verified' AND p.checked
//> giver
