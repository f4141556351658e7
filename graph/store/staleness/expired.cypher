// Verified tasks whose time has run out.
WITH timestamp() AS now
MATCH (t:Task) WHERE t.expires <= now
WITH t WHERE t.state = 'verified'
WITH t LIMIT $limit
MATCH (t)<-[:HAS_TASK]-(r) WHERE r.key IS NOT NULL
RETURN r.id AS run, r.cancel OR coalesce(r.undo, r.successor) IS NOT NULL AS cancelled,
  collect(t.id) AS tasks, max(t.expires) AS latest
