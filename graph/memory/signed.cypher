// The latest Failure of each signature that begins with $start. No signature has a `z`.
MATCH (fault:Fault) WHERE fault.signature >= $start AND fault.signature < $start + 'z'
WITH DISTINCT fault.signature AS signature LIMIT $limit
MATCH (f:Failure {signature: signature})
WITH signature, f ORDER BY f.at DESC
WITH signature, collect(ID(f)) AS nodes
RETURN nodes[0] AS node
