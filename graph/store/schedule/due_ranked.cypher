// The most urgent tasks of one queue.
MATCH (t:Task {queue: $queue})
WITH t ORDER BY coalesce(t.priority, 0) DESC, t.position LIMIT $limit
//> due_task
