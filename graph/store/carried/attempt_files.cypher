// What each of a task's attempts has recorded of its folder.
//> task
RETURN t.parent AS parent,
  [(t)-[:HAS_ATTEMPT]->(a) WHERE a.files IS NOT NULL | a {.number, .started, .files}] AS attempts
