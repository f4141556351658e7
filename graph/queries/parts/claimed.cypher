// What a worker needs to know of each task t that it now holds.
//> attempt
RETURN t {.key, .id, .spec, .fence, .generation, .lease_ms, .checked, .own_retries, .failures,
    .interruptions, .lapses, .input_changes, .baseline, .checkpoint, .review, .bound_for, .redone,
    .asks, .permit, .reason, .depth, .meddled, .mended, .ends_repair, .open_effects, .held_ms,
    .confined, expired: t.expires <= now, spent_ms: now - t.began,
    prerequisites: outdegree(t, 'DEPENDS_ON')} AS task,
  a {.number, .outcome, .result, .inputs, .category, .error, .reconciled, .later_ms, .cwd,
    .confined, .unstarted, ended_ms_ago: now - a.ended} AS attempt,
  //> run_context
