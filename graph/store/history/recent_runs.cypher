// The runs that are unfinished or have changed since a time, and that $reader has not read whole.
CALL {
  MATCH (r:Run)
  WHERE (r.state IN ['running', 'paused', 'blocked']
      OR (r.updated >= $since_ms AND r.state IN ['succeeded', 'failed', 'cancelled']))
    AND r.seq > coalesce(r[$reader], 0)
  RETURN collect(properties(r)) AS runs
}
RETURN runs, timestamp() AS now_ms
