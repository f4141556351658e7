// Any run that is carried.
MATCH (r:Run) WHERE r.cargo IS NOT NULL AND r.key IS NOT NULL
RETURN r.key AS key LIMIT 1
