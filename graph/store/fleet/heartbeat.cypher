// A fleet process is still alive, or is leaving.
MATCH (g:Agent {key: $key})
SET g.seen = timestamp(), g.left = $left
RETURN g.key AS key
