// Where outside agents have worked on a run's tasks, if not in its workspace.
MATCH (r:Run {key: $run})
WITH r WHERE r.has_agents
MATCH (r)-[:HAS_TASK]->(t)-[:HAS_ATTEMPT]->(a) WHERE a.cwd IS NOT NULL
RETURN ID(a) AS node, a.cwd AS cwd
