// For how long a copy has been unused, and whether it is wholly loaded.
MATCH (r:Run)
RETURN timestamp() - r.stirred AS idle_ms, r.step IS NULL AS is_whole
