// Everything about each task t.
RETURN t {.key, .id, .state, .position, .spec, .checked, .asks, .reason, .generation} AS task,
  [(t)-[:HAS_ATTEMPT]->(a) | properties(a)] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED]-(v) | v {.checks, .at, attempt: checked.number}]
    AS verifications
