// Counts a repair against its Procedure once the task fails again: for good if the fault is the
// same, and otherwise only until the task is verified after all. Takes and leaves moves.
CALL {
  WITH moves
  UNWIND [move IN moves WHERE move.task.mended] AS move
  WITH move.task AS t, move.to AS to
  //> attempt
  WITH t, to, a
  MATCH (t)<-[:MENDS]-(repair)<-[:APPLIED_AS]-(p) WHERE repair.open AND repair.attempt < a.number
  WITH p, repair, to, repair.blamed AS counted,
    coalesce(a.signature = repair.signature, false) AS recurred
  WHERE recurred OR to = 'failed'
  SET repair.blamed = true, repair.open = NOT recurred
  WITH p, sum(CASE WHEN counted THEN 0 ELSE 1 END) AS more
  SET p.failures = p.failures + more
  RETURN count(p) AS blamed
}
WITH r, now, moves
