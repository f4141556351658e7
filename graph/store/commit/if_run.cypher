// The run is as it was read.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
WHERE all(name IN keys($run_was) WHERE coalesce(r[name], '') = $run_was[name])
