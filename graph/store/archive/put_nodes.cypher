// Gives some blank nodes their labels and properties.
//> step
UNWIND $rows AS row
WITH row[0] AS node, row[1] AS stored
MATCH (n) WHERE ID(n) = node
SET n += stored, n:placeholder
