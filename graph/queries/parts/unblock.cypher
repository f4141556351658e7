// Lowers the counters of the dependents of newly verified tasks, and adds a move for each that
// is left with none. Takes and leaves r, now and moves.
CALL {
  WITH moves
  UNWIND [move IN moves WHERE move.to = 'verified' | move.task] AS done
  MATCH (done)<-[:DEPENDS_ON]-(dependent)
  WITH dependent, count(done) AS met
  SET dependent.unmet = dependent.unmet - met
  WITH collect(dependent) AS lowered
  RETURN [d IN lowered WHERE d.unmet = 0 AND d.state = 'waiting'
    | {task: d, to: 'ready', kind: 'unblocked'}] AS unblocked
}
WITH r, now, moves + unblocked AS moves
