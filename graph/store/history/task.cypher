// One task.
MATCH (t:Task {key: $task})
WITH t
//> task_view
