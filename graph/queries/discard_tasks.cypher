// Deletes some of the tasks of abandoned runs.
MATCH (r:Run {state: 'abandoned'})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t LIMIT $limit
DELETE t
RETURN count(t) AS deleted
