// A row if the run r is still on the same way to the archive or back.
MATCH (r:Run {key: $run})
WITH r WHERE r.crossings = $crossings AND r.passage = $passage
