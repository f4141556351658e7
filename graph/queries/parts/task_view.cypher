// Everything about each task t.
RETURN t {.key, .id, .state, .position, .spec, .checked, .asks, .reason, .generation, .stale,
    .excused, .depth} AS task,
  [(t)-[:DEPENDS_ON]->(step) WHERE step.depth > coalesce(t.depth, 0) | [step.position, step.id]]
    AS repairs,
  [(t)-[:HAS_ATTEMPT]->(a) | properties(a)] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(maker)-[:PRODUCED]->(file)
    | file {.path, .digest, .size, .blob, attempt: maker.number}] AS artifacts,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED]-(v) | v {.checks, .at, attempt: checked.number}]
    AS verifications
