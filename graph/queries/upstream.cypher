// Of all that a task depends on at any depth: the one named $id, and those that hold it up.
MATCH (t:Task {key: $task})
WITH t WHERE $id IS NOT NULL OR t.unmet > 0
CALL algo.BFS(t, -1, 'DEPENDS_ON') YIELD nodes
UNWIND nodes AS p
WITH p WHERE p.id = $id OR ($id IS NULL AND p.unmet = 0 AND p.state <> 'verified'
  AND NOT (p.state = 'failed' AND p.optional IS NOT NULL))
WITH p ORDER BY p.state IN ['failed', 'uncertain', 'held'] DESC, p.position LIMIT $limit
RETURN p {.key, .id, .state, .seq, .spec, .attempts, .asks, .reason, .permit, .open_effects} AS task
