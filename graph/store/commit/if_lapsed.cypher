// No renewal has come since the read.
UNWIND $lapsed AS node
MATCH (t) WHERE ID(t) = node
WITH r, now, max(t.alarm) AS latest WHERE latest <= now
