// Extends a lease from the database's clock, and tells the holder of a cancel.
//> run
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH r, t WHERE t.lease = $lease
SET t.alarm = timestamp() + coalesce(t.held_ms, t.lease_ms)
RETURN t.key AS task,
  //> is_to_stop
  AS cancelled
