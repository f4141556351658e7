// Some of a task's children that have not ended, those that need somebody first.
//> task
MATCH (t)-[:CALLED]->(child) WHERE NOT child.state IN $settled
WITH child ORDER BY child.state IN ['uncertain', 'held', 'suspended'] DESC, child.position LIMIT $limit
RETURN child.key AS key
