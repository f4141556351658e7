// The tasks of a run that are children, and those that undo.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.parent IS NOT NULL OR t.undoes IS NOT NULL
RETURN t.key AS key, t.id AS id, t.parent AS parent, t.undoes AS undoes
