// The prerequisites that were verified anew since a task's latest attempt began: what that attempt
// was bound to, and what holds now.
//> task
//> attempt
WITH t, a
MATCH (a)-[:BASED_ON]->(old)-[:CHECKED]->(then)<-[:HAS_ATTEMPT]-(p) WHERE p.proof <> ID(old)
WITH a, p, old, then
MATCH (p)-[:HAS_ATTEMPT]->(since)<-[:CHECKED]-(new) WHERE ID(new) = p.proof
RETURN p.id AS task, [ID(new), new.id] AS evidence,
  {attempt: then.number, result: then.result, outputs: old.outputs} AS before,
  {attempt: since.number, result: since.result, outputs: new.outputs} AS after,
  since.started < a.ended AS began_meanwhile
