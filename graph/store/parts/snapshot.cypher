// Ends a CALL that found tasks t. Returns them, each with its latest attempt, and the run r.
  WITH t, coalesce(t.latest, ID(t)) AS latest
  MATCH (a) WHERE ID(a) = latest
  RETURN collect([
    ID(t), outdegree(t, 'DEPENDS_ON'), properties(t), CASE WHEN t.latest IS NOT NULL THEN properties(a) END
  ]) AS tasks
}
RETURN timestamp() AS now, tasks, r {.key, .uid, .id, .state, .pause, .cancel, .marking, .loaded,
  .extensions, .workspace, .params, .trusted, .secrets, .sandbox, .limited, .exhausted, .raises,
  .param_types, .undoes_on_failure, .undo, .undo_from, .undo_ends, .successor, .crossings,
  node: ID(r)} AS run
