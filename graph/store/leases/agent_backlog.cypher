// How many of a run's tasks are ready for an agent.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.agent AND t.state = 'ready'
RETURN count(t) AS ready
