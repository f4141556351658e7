// The same as survey, for one task.
//> task
//> files
