// What an operator's command needs to know of each named task.
UNWIND $keys AS key
MATCH (t:Task {key: key})
RETURN t {.key, .id, .state, .seq, .spec, .effect, .attempts, .asks, .reason, .permit,
  .decided_by, .depth, .excused, .open_effects, .generation, .stands_if_undone, .restored_as} AS task
