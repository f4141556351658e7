// Some of the nodes that stayed have their own edges again.
//> step
MATCH (r)-[tie:KEEPS|CITES]->(n) WHERE ID(n) IN $nodes
DELETE tie
