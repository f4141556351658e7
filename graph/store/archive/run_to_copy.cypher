// A run's node, and the database's time.
MATCH (r:Run {key: $run})
RETURN properties(r) AS run, timestamp() AS now
