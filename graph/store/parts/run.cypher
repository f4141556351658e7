// The run r. Without the WITH, the next MATCH may be planned first, and scan the whole graph.
MATCH (r:Run {key: $run})
WITH r
