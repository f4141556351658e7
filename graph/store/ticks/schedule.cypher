// One schedule, if it exists, and the time.
OPTIONAL MATCH (s:Schedule {key: $key})
RETURN properties(s) AS schedule, timestamp() AS now
