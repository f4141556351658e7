// What `leases.take` does to tasks that use no resource, and their snapshot, in one query.
MATCH (r:Run {key: $run}) WHERE NOT r.cancel AND r.marking = 0
CALL {
  UNWIND $keys AS key
  MATCH (t:Task {key: key})
  WITH t WHERE t.queue = $queue
  SET t.fence = t.fence + 1, t.lease = $lease, t.alarm = timestamp() + t.lease_ms, t.queue = null,
    t.overtaken = null, t.version = $version
  //> snapshot
