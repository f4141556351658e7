// A task's prerequisites that can have ended otherwise than its latest attempt knew: optional ones,
// those that an extension added, and any if one was skipped.
//> task
MATCH (t)-[link:DEPENDS_ON]->(p) WHERE p.depth IS NULL AND (p.optional OR link.inserted OR t.gated)
RETURN p.id AS task, p.state AS state
