// What the attempts of a run have recorded of their folders.
//> run
MATCH (r)-[:HAS_TASK]->(t)-[:HAS_ATTEMPT]->(a) WHERE a.files IS NOT NULL
RETURN t.id AS task, a.files AS files
