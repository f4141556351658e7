// After a restore, services may have seen higher fences than the backup has.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
SET t.fence = t.fence + $gap
WITH t WHERE t.effect = 'external'
RETURN t.key AS key
