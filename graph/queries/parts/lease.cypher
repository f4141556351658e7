// Leases each task t without changing its state.
SET t.fence = t.fence + 1, t.lease = $lease, t.alarm = now + t.lease_ms, t.queue = null,
  t.overtaken = null
WITH r, now, t
//> claimed
