// The resources that a run's plan declared.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:DECLARES]->(resource)
RETURN resource.name AS name
