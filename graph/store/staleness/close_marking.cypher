// Lets the run go on.
//> run
MATCH (r)-[:HAS_MARKING]->(m) WHERE m.id = $id AND m.open
SET m.open = null, m.order = null, r.marking = r.marking - 1
