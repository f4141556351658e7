// Some of the tasks that wait directly for these.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t
MATCH (t)<-[:DEPENDS_ON]-(later)
RETURN DISTINCT later.key AS key LIMIT $limit
