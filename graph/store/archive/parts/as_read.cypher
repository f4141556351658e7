// A row if nothing has happened to the run r since it was read. A marking may make no event.
MATCH (r:Run {key: $run})
WITH r WHERE r.uid = $uid AND r.seq = $seq AND coalesce(r.crossings, 0) = $crossings
  AND r.marking = 0 AND outdegree(r, 'HAS_MARKING') = $markings
