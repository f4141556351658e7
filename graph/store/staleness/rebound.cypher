// A task's prerequisites that can have ended otherwise than its latest attempt knew: optional ones,
// and those that an extension added.
//> task
MATCH (t)-[link:DEPENDS_ON]->(p) WHERE p.depth IS NULL AND (p.optional OR link.inserted)
RETURN p.id AS task, p.state AS state
