// A run's node, and those that are its own without being a task's or an event.
//> run
WITH r, [(r)-[:HAS_LANE|HAS_MARKING]->(part) | ID(part)] AS parts
WITH r, parts, [(r)<-[:ABOUT]-(d) | ID(d)] AS decisions
WITH r, parts, decisions, [(r)<-[:ABOUT]-()-[:BASED_ON]->(model) | ID(model)] AS models
RETURN ID(r) AS node, parts + decisions + models AS parts, outdegree(r, 'HAS_MARKING') AS markings
