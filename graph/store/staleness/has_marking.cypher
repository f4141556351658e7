// A row if the run has had a marking with this id.
//> run
MATCH (r)-[:HAS_MARKING]->(m) WHERE m.id = $id
RETURN m.id AS id
