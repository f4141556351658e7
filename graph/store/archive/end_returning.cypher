// The run is whole, and takes commits again. One from a backup stays hidden until it is settled.
//> in_passage
  AND r.step = $step
SET r.crossings = $crossings + 1, r.step = null, r.stirred = timestamp(),
  r.archived = r.unsettled, r.passage = CASE WHEN r.unsettled THEN 'settling' END
WITH r
MATCH (r)-[:HAS_RECEIPT]->(receipt)
DELETE receipt
