// A run's tasks in the order of its plan, and its edges. Each comes as one text of words, which is
// many times quicker to read than rows.
//> run
MATCH (r)-[:HAS_TASK]->(t)
WITH r, t ORDER BY t.position
WITH r, string.join(collect(
  t.id + ' ' + CASE WHEN t.state = 'failed' AND t.optional THEN 'excused' ELSE t.state END
), ' ') AS tasks
CALL {
  WITH r
  MATCH (r)-[:HAS_TASK]->(dependent)-[:DEPENDS_ON]->(p)
  RETURN string.join(collect(dependent.id + ' ' + p.id), ' ') AS edges
}
RETURN tasks, edges
