// The runs in which an agent may hold a task.
MATCH (r:Run) WHERE r.state IN ['running', 'paused']
WITH r
MATCH (r)-[:HAS_LANE]->(lane) WHERE lane.agent
RETURN DISTINCT r.key AS run, r.cancel AS cancelled
