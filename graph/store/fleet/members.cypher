// The fleet's processes, the most recently seen first.
MATCH (g:Agent)
RETURN g.key AS key, g.profile AS profile, g.left AS left, timestamp() - g.seen AS silent_ms
ORDER BY silent_ms
