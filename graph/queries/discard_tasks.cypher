// Deletes some of the tasks of abandoned runs, with their events.
MATCH (r:Run {state: 'abandoned'})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t LIMIT $limit
MATCH (t)<-[:ABOUT]-(e)
DELETE t, e
RETURN count(t) AS deleted
