// An expression: what an operator's command needs to know of the task t.
t {.key, .id, .state, .seq, .spec, .attempts, .asks, .reason, .permit, .decided_by, .depth,
  .excused, .open_effects, .generation, .stands_if_undone, .restored_as, version:
  //> version
}
