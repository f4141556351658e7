// One run, even if it is still loading.
MATCH (r:Run {key: $run})
RETURN properties(r) AS run
