// Binds an attempt to the very Verifications that let it start.
MATCH (a) WHERE ID(a) = t.latest
MATCH (t)-[:DEPENDS_ON]->(p) WHERE p.state = 'verified'
WITH a, p.proof AS proof
MATCH (seen) WHERE ID(seen) = proof
CREATE (a)-[:BASED_ON]->(seen)
