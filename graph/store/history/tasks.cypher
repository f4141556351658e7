// A page of a run's tasks, in the order of its plan.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t) WHERE t.position > $after AND t.state IN $wanted
WITH t ORDER BY t.position LIMIT $limit
//> task_view
