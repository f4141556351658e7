// Everything about each task t.
RETURN t {.key, .id, .state, .position, .spec, .checked, .asks, .reason, .stale,
    .excused, .depth, .parent, .undoes} AS task,
  [(t)-[link:DEPENDS_ON]->(p) WHERE link.inserted | [p.position, p.id]] AS inserted,
  [(t)-[:HAS_ATTEMPT]->(a) | properties(a)] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(maker)-[:PRODUCED]->(file)
    | file {.path, .digest, .size, .blob, attempt: maker.number}] AS artifacts,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED]-(v) | v
    {.checks, .outputs, .at, attempt: checked.number}] AS verifications
