// Of all that a task depends on at any depth: the one named $id, and those that hold it up.
MATCH (t:Task {key: $task})
WITH t WHERE $id IS NOT NULL OR t.unmet > 0
CALL algo.BFS(t, -1, 'DEPENDS_ON') YIELD nodes
UNWIND nodes AS p
WITH p WHERE p.id = $id OR ($id IS NULL AND p.unmet = 0
  AND NOT p.state IN CASE WHEN p.optional THEN $met_if_optional ELSE $met END)
WITH p ORDER BY p.state IN ['failed', 'uncertain', 'held'] DESC, p.position LIMIT $limit
RETURN p.key AS key
