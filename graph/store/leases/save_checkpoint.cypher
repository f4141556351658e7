// Stores a task's progress for its next attempt. A row if the lease holds it.
//> fenced
WITH r, now, t, a, null AS note
FOREACH (kind IN CASE WHEN t.checkpoint = $checkpoint THEN [] ELSE ['saved'] END |
  MERGE (c:Checkpoint)-[:OF]->(a)
  SET c.id = a.id, c.value = $checkpoint, c.at = now, t.checkpoint = $checkpoint
  //> annotate
)
RETURN t.key AS task
