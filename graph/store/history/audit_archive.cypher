// What is left of an archived run, unless it is on its way there or back.
MATCH (r:Run {key: $run})
WITH r WHERE r.crossings = $crossings AND r.archived AND r.passage IS NULL
RETURN outdegree(r, 'HAS_TASK') AS left, list.sort([(r)-[:KEEPS]->(own) | ID(own)]) AS kept,
  list.sort([(r)-[:CITES]->(other) | ID(other)]) AS cited
