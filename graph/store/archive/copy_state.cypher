// For how long a copy has been unused, and whether it is wholly loaded. It may have no Run yet.
MATCH (r:Run)
WITH max(r.stirred) AS stirred, count(r) - count(r.step) AS whole
RETURN timestamp() - coalesce(stirred, $made) AS idle_ms, whole = 1 AS is_whole
