// After a cancel, no time runs out in a run any more.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.expires IS NOT NULL
SET t.expires = null
