// The tasks of a run that have not ended, and those whose effects may be in doubt.
//> run
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.lease IS NULL AND (NOT t.state IN $settled OR (t.state IN ['failed', 'cancelled']
  AND (t.open_steps IS NOT NULL OR (t.undoable AND coalesce(t.acted, 'maybe') IN ['maybe', 'again']))))
RETURN t.key AS key
