// What a worker needs to know of each task t that it now holds.
//> attempt
RETURN r {.id, .uid, .workspace, .params} AS run,
  t {.key, .id, .spec, .fence, .generation, .lease_ms, .checked, .own_retries, .failures,
    .interruptions, .lapses, .input_changes, .baseline, .checkpoint, .review, .bound_for, .redone,
    .asks, .permit, .reason, .depth, .mended, .ends_repair, expired: t.expires <= now} AS task,
  a {.number, .outcome, .result, .inputs, .category, .error, .reconciled,
    ended_ms_ago: now - a.ended} AS attempt
