// Makes some edges of one type.
//> step
UNWIND $rows AS row
WITH row[0] AS first, row[1] AS second, row[2] AS stored
MATCH (a) WHERE ID(a) = first
WITH a, second, stored
MATCH (b) WHERE ID(b) = second
CREATE (a)-[link:placeholder]->(b)
SET link += stored
