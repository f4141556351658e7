// A row if $step is the next of the run r's passage, which it counts as done.
MATCH (r:Run {key: $run})
WITH r WHERE r.crossings = $crossings AND r.passage = $passage AND r.step = $step
SET r.step = $step + 1, r.stirred = timestamp()
WITH r
