// Deletes some of the tasks of abandoned runs, with all that is theirs alone. Their Failures and
// Repairs stay, since a Procedure or another run's Decision may rest on them.
MATCH (r:Run {state: 'abandoned'})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WITH t LIMIT $limit
WITH t, [(t)<-[:ABOUT]-(about) | about] AS memos, [(t)-[:HAS_ATTEMPT]->(a) | a] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED|OF]-(seen) | seen] AS evidence,
  [(t)-[:HAS_ATTEMPT]->(maker)-[:PRODUCED]->(file) | file] AS artifacts
UNWIND [t] + memos + attempts + evidence + artifacts AS node
WITH DISTINCT node
DELETE node
RETURN count(*) AS deleted
