// The nodes that an upgrade has yet to look at.
MATCH (f:Format) WHERE f.version = 1
WITH coalesce(f.upgraded_until, 0) AS first
MATCH (n)
RETURN first, max(ID(n)) AS last
