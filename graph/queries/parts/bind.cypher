// Binds the start Decision d to the Verifications of the prerequisites of t, and ends a subquery.
MATCH (t)-[:DEPENDS_ON]->(p)
WHERE p.state = 'verified'
WITH d, p.proof AS proof
MATCH (v) WHERE ID(v) = proof
CREATE (d)-[:BASED_ON]->(v)
RETURN count(v) AS bound
