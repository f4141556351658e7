// Lowers the counters of the dependents of tasks that are now verified, or optional and failed,
// and adds a move for each that is left with none.
// Takes and leaves r, now and moves.
CALL {
  WITH r, moves
  UNWIND [move IN moves WHERE move.to = 'verified'
    OR (move.to = 'failed' AND move.task.optional AND move.task.review IS NULL AND NOT r.cancel)
    | move.task] AS done
  MATCH (done)<-[:DEPENDS_ON]-(dependent)
  WITH dependent, count(done) AS met
  SET dependent.unmet = dependent.unmet - met
  WITH collect(dependent) AS lowered
  RETURN [d IN lowered WHERE d.unmet = 0 AND d.state = 'waiting'
    | {task: d, to: 'ready', kind: 'unblocked'}] AS unblocked
}
WITH r, now, moves + unblocked AS moves
