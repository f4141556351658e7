// Deletes some of the abandoned runs that have no tasks or events left.
MATCH (r:Run {state: 'abandoned'}) WHERE outdegree(r, 'HAS_TASK') + outdegree(r, 'HAS_MEMO') = 0
WITH r, r.uid AS uid
CALL {
  WITH uid
  MATCH (e:Event {run: uid})
  WITH e LIMIT 1
  RETURN count(e) AS events
}
WITH r, events WHERE events = 0
WITH r LIMIT $limit
WITH r, [(r)-[:HAS_LANE|HAS_MARKING]->(part) | part] AS parts
WITH r, parts, [(r)<-[:ABOUT]-(d) | d] AS decisions
WITH r, parts, decisions, [(r)<-[:ABOUT]-()-[:BASED_ON]->(model) | model] AS models
UNWIND [r] + parts + decisions + models AS node
DELETE node
RETURN count(*) AS deleted
