// The database's time, its highest node number, and for how long the oldest leased attempt has run.
MATCH (n)
WITH max(ID(n)) AS last_node
CALL {
  MATCH (t:Task) WHERE t.alarm > 0
  WITH t WHERE t.lease IS NOT NULL
  //> attempt
  RETURN min(a.started) AS oldest
}
RETURN timestamp() AS now, last_node, timestamp() - oldest AS leased_ms
