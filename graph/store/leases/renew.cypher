// Extends a lease from the database's clock, and tells the holder of a cancel.
//> fenced
SET t.alarm = now + coalesce(t.held_ms, t.lease_ms)
RETURN t.key AS task, r.cancel AS cancelled
