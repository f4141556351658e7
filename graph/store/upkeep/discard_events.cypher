// Deletes some of the events of abandoned runs.
MATCH (r:Run {state: 'abandoned'})
WITH r.uid AS uid
MATCH (e:Event {run: uid})
WITH e LIMIT $limit
DELETE e
RETURN count(*) AS deleted
