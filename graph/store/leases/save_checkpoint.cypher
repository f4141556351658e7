// Stores a task's progress for its next attempt.
//> fenced
  AND (t.checkpoint IS NULL OR t.checkpoint <> item.checkpoint)
WITH r, now, t, item
//> attempt
MERGE (c:Checkpoint)-[:OF]->(a)
SET c.id = a.id, c.value = item.checkpoint, c.at = now, t.checkpoint = item.checkpoint
WITH r, now, collect({task: t, kind: 'saved', attempt: t.attempts}) AS notes
//> annotate
RETURN noted AS tasks
