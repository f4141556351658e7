// A run's tasks in the order of its plan, as one text, which is many times quicker to read than
// rows. Each part between slashes has a task, its state and its prerequisites.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t.position AS position,
  string.join([t.id, t.state] + [(t)-[:DEPENDS_ON]->(p) | p.id], ' ') AS line
ORDER BY position
RETURN string.join(collect(line), '/') AS lines
