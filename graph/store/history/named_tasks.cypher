// Those of the named tasks that are in the states $wanted, or in any.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t WHERE t.state IN coalesce($wanted, $states)
//> task_view
