// The tasks that may have something to undo, among a run's first.
//> run
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.position < $before
  AND (t.undoable OR t.has_effects OR t.generation > 1 OR t.legacy CONTAINS '"steps_to_undo"')
RETURN t.key AS key
