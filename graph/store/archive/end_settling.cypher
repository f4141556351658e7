// What a restore owed the run is done.
MATCH (r:Run {key: $run})
WITH r WHERE r.crossings = $crossings AND r.passage = 'settling'
SET r.archived = null, r.passage = null, r.unsettled = null
