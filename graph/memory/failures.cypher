// A page of the signatures, each as its latest Failure, the most recent first.
MATCH (f:Failure)
WITH f ORDER BY f.at DESC
WITH f.signature AS signature, collect(f) AS alike
WITH alike[0] AS m, size(alike) AS times, 1 AS matched
ORDER BY m.at DESC, m.id SKIP $skip LIMIT $limit
//> recollection
