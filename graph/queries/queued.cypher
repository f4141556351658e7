// The first tasks in each of some queues.
UNWIND $queues AS queue
CALL {
  WITH queue
  MATCH (t:Task {queue: queue})
  WITH t ORDER BY t.position LIMIT $limit
  RETURN collect(t {.key, .id, .state, .seq, .spec, .effect, .attempts, .asks, .reason, .permit,
    .decided_by, .depth, .excused, .open_effects, .generation, .stands_if_undone, .restored_as}) AS tasks
}
RETURN queue, tasks
