// A rate counts the starts in the period that ends now.
MATCH (t)-[:USES]->(resource)
CREATE (resource)-[:HELD_BY]->(t)
WITH now, v, resource WHERE v.starts AND resource.rate > 0
SET resource.starts = [at IN resource.starts WHERE at > now - resource.period_ms] + [now]
