// A page of a run's tasks, in the order of its plan.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.position > $after AND t.state IN $wanted
WITH t ORDER BY t.position LIMIT $limit
//> task_view
