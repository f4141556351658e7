// A task's prerequisites, with those that a repair inserted.
//> task
RETURN [(t)-[:DEPENDS_ON]->(p) | p.id] AS needs
