// A page of what the graph holds on a run's tasks, beside their events.
UNWIND $nodes AS node
MATCH (t) WHERE ID(t) = node
WITH t
RETURN t {.id, .state, .effect, .unmet, .attempts, .fence, .lease, .alarm, .queue, .lane,
    .checked, .proof, .latest, .next, .holds,
    .failures, .checkpoint, .excused, .review, .optional, .open_effects, .records, .waits, .calls, .call,
    .parent, .called_off, .expects, .cost, .input_tokens, .output_tokens} AS task,
  t.legacy IS NOT NULL AS has_legacy,
  [(t)-[:DEPENDS_ON]->(p) | p.id] AS needs,
  [(t)-[:HAS_ATTEMPT]->(a)
    | a {.number, .fence, .outcome, .permit, .presumed, .unstarted, .result, .log, .after,
      node: ID(a)}] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(failed)-[:CAUSED]->(f) | f {.category, attempt: failed.number}] AS failures,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED]-(v) | v {.id, .passed, node: ID(v), attempt: checked.number}]
    AS verifications,
  [(t)<-[:ABOUT]-(d:Decision) | d.kind] AS decisions,
  [(t)-[:HAS_ATTEMPT]->(based)-[:BASED_ON]->(proof) | [based.number, proof.id]] AS evidence,
  [(t)-[:USES]->(used) | used.name] AS uses,
  [(t)<-[:HELD_BY]-(held) | held.name] AS holds
