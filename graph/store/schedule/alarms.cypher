// The leases and backoffs that run out within $horizon_ms, the soonest first.
WITH timestamp() AS now
WITH now, now + $horizon_ms AS horizon
MATCH (t:Task) WHERE t.alarm <= horizon
WITH now, t ORDER BY t.alarm LIMIT $limit
MATCH (t)<-[:HAS_TASK]-(r)
RETURN r.key AS run, t.key AS task, t.lease AS lease, t.lease_ms AS lease_ms,
  t.alarm - now AS in_ms
