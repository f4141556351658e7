// The resources that a run's plan declared.
//> run
MATCH (r)-[:DECLARES]->(resource)
RETURN resource.name AS name
