// The lanes of one run.
//> run
MATCH (r)-[:HAS_LANE]->(lane)
RETURN lane.key AS key, lane.route AS route
