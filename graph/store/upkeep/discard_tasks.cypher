// Deletes some of the tasks of abandoned runs, with all that is theirs alone. Their Failures and
// Repairs stay, since a Procedure or another run's Decision may rest on them.
MATCH (r:Run {state: 'abandoned'})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t LIMIT $limit
WITH collect(t) AS tasks
CALL {
  WITH tasks
  UNWIND tasks AS subject
  MATCH (subject)<-[:ABOUT]-(about)
  RETURN collect(DISTINCT about) AS memos
}
CALL {
  WITH tasks
  UNWIND tasks AS tried
  MATCH (tried)-[:HAS_ATTEMPT]->(a)
  RETURN collect(a) AS attempts
}
CALL {
  WITH attempts
  UNWIND attempts AS checked
  MATCH (checked)<-[:CHECKED|OF]-(seen)
  RETURN collect(seen) AS evidence
}
CALL {
  WITH attempts
  UNWIND attempts AS maker
  MATCH (maker)-[:PRODUCED]->(file)
  RETURN collect(file) AS artifacts
}
UNWIND tasks + memos + attempts + evidence + artifacts AS node
DELETE node
RETURN count(*) AS deleted
