// After a restore, services may have seen higher fences than the backup has, and any task that
// can still run may have taken steps that its journal lacks.
//> run
SET r.was_restored = true
WITH r
MATCH (r)-[:HAS_TASK]->(t)
SET t.fence = t.fence + $gap,
  t.restored = CASE WHEN t.state <> 'verified' THEN coalesce(t.records, 0) END
WITH t WHERE t.effect = 'external'
RETURN t.key AS key
