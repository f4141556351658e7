// Those of the named tasks that are in some states.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t WHERE t.state IN $wanted
//> task_view
