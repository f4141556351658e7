// Deletes some of the facts and notes that abandoned runs have kept since they were archived.
MATCH (r:Run {state: 'abandoned'})
WITH r WHERE r.archived
MATCH (r)-[:HAS_MEMO]->(m)
WITH m LIMIT $limit
DELETE m
RETURN count(*) AS deleted
