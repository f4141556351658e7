// Finds, and renews, what a claim won if its reply was lost.
//> fenced
SET t.alarm = now + coalesce(t.held_ms, t.lease_ms)
WITH r, now, t
//> claimed
