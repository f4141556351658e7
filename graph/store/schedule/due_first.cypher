// The tasks that have waited longest in one queue. The index gives them in that order.
MATCH (t:Task {queue: $queue})
WITH t LIMIT $limit
//> due_task
