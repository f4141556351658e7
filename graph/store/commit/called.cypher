// Ties new children to their parent.
MATCH (t) WHERE ID(t) = $caller
UNWIND $called AS key
WITH r, now, t, key
MATCH (child:Task {key: key})
CREATE (t)-[:CALLED]->(child)
WITH r, now, count(*) AS done
