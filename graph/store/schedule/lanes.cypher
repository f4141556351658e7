// The lanes of one run.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_LANE]->(lane)
RETURN lane.key AS key, lane.route AS route
