// What the checks saw of the attempts that they rejected, since a task's generation began.
//> task
MATCH (t)-[:HAS_ATTEMPT]->(a) WHERE a.outcome = 'rejected' AND a.number > coalesce(t.earlier_attempts, 0)
WITH a ORDER BY a.number
RETURN a.number AS attempt, a.error AS error, a.excerpt AS excerpt,
  [(a)<-[:CHECKED]-(v) WHERE NOT v.passed | v.checks] AS checks
