// Ties to a run the other nodes that its archive names by their numbers, so that they outlast it.
//> step
UNWIND $nodes AS node
MATCH (n) WHERE ID(n) = node
CREATE (r)-[:CITES]->(n)
