// Makes empty nodes, and a Receipt from which any process learns their numbers.
//> step
UNWIND range(1, $count) AS one
CREATE (blank)
WITH r, collect(ID(blank)) AS nodes
CREATE (r)-[:HAS_RECEIPT]->(:Receipt {nodes: nodes})
