// Notes that a copy is being read. No row if it has just been dropped.
MATCH (r:Run)
SET r.stirred = timestamp()
RETURN r.key AS run
