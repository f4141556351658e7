// A page of the facts that tasks recorded, the most recent first.
MATCH (m:Fact) WHERE m.terms IS NOT NULL
WITH m, 1 AS times, 1 AS matched ORDER BY m.at DESC, m.id SKIP $skip LIMIT $limit
//> recollection
