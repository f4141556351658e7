// After a budget was set: whether the run's is reached, and a wake-up for all that one had stopped.
WITH r, now, r AS payer
SET r.exhausted = CASE WHEN
  //> reached
THEN true END
WITH r, now
CALL {
  WITH r
  MATCH (t:Task {queue: $asking_queue})
  WITH r, t WHERE t.over_budget AND t.called_off IS NULL AND r.exhausted IS NULL AND NOT r.cancel
  RETURN collect(t) AS woken
}
//> wake
