// The runs that are unfinished or have changed since a time, and that $reader has not read whole.
// Each half has an index, since a tenant may have millions of archived runs.
CALL {
  CALL {
    MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
    RETURN r
    UNION ALL
    MATCH (r:Run) WHERE r.updated >= $since_ms
    WITH r WHERE r.state IN ['succeeded', 'failed', 'cancelled']
    RETURN r
  }
  WITH r WHERE r.seq > coalesce(r[$reader], 0)
  RETURN collect(properties(r)) AS runs
}
RETURN runs, timestamp() AS now_ms
