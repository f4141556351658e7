// Deletes some of the nodes that the archive holds.
//> step
UNWIND $nodes AS node
MATCH (n) WHERE ID(n) = node
DELETE n
