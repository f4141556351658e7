// After a restore, services may have seen higher fences than the backup has.
//> run
MATCH (r)-[:HAS_TASK]->(t)
SET t.fence = t.fence + $gap
WITH t WHERE t.effect = 'external'
RETURN t.key AS key
