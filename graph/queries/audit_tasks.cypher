// A page of what the graph holds on a run's tasks, beside their events.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t) WHERE t.position >= $start AND t.position < $stop
WITH t
RETURN t {.id, .state, .effect, .unmet, .attempts, .fence, .lease, .alarm, .queue, .lane,
    .checked, .verification, .failures, .checkpoint, .excused, .review, .optional, .open_effects} AS task,
  [(t)-[:DEPENDS_ON]->(p) | p.id] AS needs,
  [(t)-[:HAS_ATTEMPT]->(a)
    | a {.number, .fence, .outcome, .permit, .presumed, .unstarted, .result, .log}] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(failed)-[:CAUSED]->(f) | f {.category, attempt: failed.number}] AS failures,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED]-(v) | v {.id, .passed, attempt: checked.number}]
    AS verifications,
  [(t)<-[:ABOUT]-(d:Decision) | d {.id, .kind, .attempt}] AS decisions,
  [(t)<-[:ABOUT]-(based)-[:BASED_ON]->(proof:Verification) | [based.id, proof.id]] AS evidence,
  [(t)-[:USES]->(used) | used.name] AS uses,
  [(t)<-[:HELD_BY]-(held) | held.name] AS holds
