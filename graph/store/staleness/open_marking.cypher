// Begins to mark tasks as stale, once for each id. Until it is closed the run takes no claim and no
// verdict, and anybody can finish it.
MATCH (r:Run {key: $run}) WHERE NOT r.cancel AND r.undo IS NULL AND r.successor IS NULL
  AND r.archived IS NULL
WITH r, [(r)-[:HAS_MARKING]->(known) WHERE known.id = $id | known.id] AS earlier
WHERE size(earlier) = 0
CREATE (r)-[:HAS_MARKING]->(:Marking {id: $id, order: $order, open: true, at: timestamp()})
SET r.marking = r.marking + 1
