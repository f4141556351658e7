// Leases tasks that wait in $state for a verifier or a recovery worker. Their state stays.
//> named
WHERE NOT r.cancel AND t.queue = t.lane + ':' + $state
SET t.fence = t.fence + 1, t.lease = $lease, t.alarm = now + t.lease_ms, t.queue = null
WITH r, now, t
//> claimed
