// Deletes the abandoned runs that have no tasks left, with their events.
MATCH (r:Run {state: 'abandoned'}) WHERE outdegree(r, 'HAS_TASK') = 0
WITH r, [(r)-[:HAS_LANE]->(lane) | lane] AS lanes
MATCH (e:Event {run: r.uid})
FOREACH (lane IN lanes | DELETE lane)
DELETE e, r
