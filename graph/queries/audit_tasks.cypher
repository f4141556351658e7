// A page of what the graph holds on a run's tasks, beside their events.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t) WHERE t.position >= $start AND t.position < $stop
WITH t
RETURN t {.id, .state, .effect, .unmet, .attempts, .fence, .lease, .alarm, .queue, .lane,
    .checked, .verification, .failures, .checkpoint} AS task,
  [(t)-[:DEPENDS_ON]->(p) | p.id] AS needs,
  [(t)-[:HAS_ATTEMPT]->(a) | a {.number, .fence, .outcome, .permit, .result, .log}] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(a)-[:CAUSED]->(f) | f {.category, attempt: a.number}] AS failures,
  [(t)-[:HAS_ATTEMPT]->(a)<-[:CHECKED]-(v) | v {.id, .passed, .checked, attempt: a.number}]
    AS verifications,
  [(t)<-[:ABOUT]-(d:Decision) | d {.id, .kind, .attempt}] AS decisions,
  [(t)<-[:ABOUT]-(d:Decision)-[:BASED_ON]->(v:Verification) | [d.id, v.id]] AS evidence,
  [(t)-[:USES]->(resource) | resource.name] AS uses,
  [(t)<-[:HELD_BY]-(resource) | resource.name] AS holds
