// The same as survey, for one task.
MATCH (t:Task {key: $task})
WITH t
//> files
