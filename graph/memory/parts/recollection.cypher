// Everything about each Memo m. Takes also times and matched.
RETURN m {.id, .run, .task, .attempt, .at, .message, .reason, .excerpt, .signature, .until,
    .definition, expired: m.until <= timestamp()} AS memo,
  ID(m) AS node, labels(m) AS labels, times, matched,
  [(m)-[:BASED_ON]->(a)<-[:HAS_ATTEMPT]-(t) | t.state = 'verified' AND t.attempts = a.number]
    + [(m)<-[kept:KEEPS]-() | kept.holds] AS verified,
  [(m)-[:RESOLVED_BY]->(p) | p.id] AS mended_by,
  [(m)-[:SHOWS]->(fault) | fault {.key, .signature, .clues}] AS faults,
  [(m)<-[:CAUSED]-()<-[:HAS_ATTEMPT]-(failed) | failed.state]
    + [(m)<-[tie:KEEPS]-() | tie.state] AS task_states
