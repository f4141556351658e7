// As renew, for tasks of many leases and runs. Each of $held is a lease, a task and its run.
UNWIND $held AS one
MATCH (t:Task {key: one[1]})
WITH t, one WHERE t.lease = one[0]
MATCH (r:Run {key: one[2]})
SET t.alarm = timestamp() + t.lease_ms
RETURN collect([t.lease, t.key,
  //> is_to_stop
]) AS held
