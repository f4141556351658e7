// The first tasks in each of some queues.
UNWIND $queues AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  WITH t ORDER BY t.position LIMIT $limit
  RETURN t.key AS key
}
RETURN key
