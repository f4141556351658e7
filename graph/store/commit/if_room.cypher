// Each resource of the task $user has room for it.
MATCH (t) WHERE ID(t) = $user
WITH r, now, [(t)-[:USES]->(used) | used] AS resources
WHERE all(resource IN resources WHERE 0 < (
  //> room
))
