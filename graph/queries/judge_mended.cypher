// The same as judge, and a verified task's repairs earn their credit. One that an operator made
// becomes a proposed Procedure.
//> verdict
CALL {
  WITH moves
  UNWIND [move IN moves WHERE move.to = 'verified' | move.task] AS mended
  SET mended.mended = null
  WITH mended
  MATCH (mended)<-[:MENDS]-(repair) WHERE repair.open
  WITH repair
  MATCH (cause)<-[:AFTER]-(repair)<-[:APPLIED_AS]-(p)
  CREATE (cause)-[:RESOLVED_BY]->(p)
  SET repair.open = false
  WITH p, collect(repair) AS repairs
  SET p.successes = p.successes + size(repairs),
    p.failures = p.failures - size([earlier IN repairs WHERE earlier.blamed]),
    p.state = CASE WHEN p.draft THEN 'proposed' ELSE p.state END,
    p.listed = CASE WHEN p.draft THEN true ELSE p.listed END, p.draft = null
  RETURN count(p) AS credited
}
WITH r, now, moves
//> unblock
//> record
//> release
RETURN [move IN moves WHERE move.task.key IN $keys | move.task.key] AS tasks
