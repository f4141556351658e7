// The procedures that wait for approval, the oldest first.
MATCH (p:Procedure) WHERE p.listed AND p.state = 'proposed'
WITH p ORDER BY p.at, p.id
RETURN collect(p.id) AS ids
