// Ends leases whose holders cannot finish. Only the phase that was under way is repeated.
// The sweeper passes $lapsed_only, so that a renewal that came first wins.
//> fenced
  AND (NOT $lapsed_only OR t.alarm <= now)
WITH r, now, t, item, t.state = 'running' AS executing, CASE WHEN $charged THEN 1 ELSE 0 END AS charge
//> attempt
FOREACH (once IN CASE WHEN executing THEN [1] ELSE [] END |
  SET a.outcome = 'interrupted', a.ended = now, a.error = $reason, a.log = item.log,
    a.lapsed = true, t.interruptions = coalesce(t.interruptions, 0) + charge
)
SET t.lapses = coalesce(t.lapses, 0) + charge
WITH r, now, collect(CASE WHEN executing
  THEN {task: t, to: 'recovering', kind: 'interrupted', outcome: 'interrupted', note: $reason}
  ELSE {task: t, to: t.state, kind: 'lease_lost', note: $reason}
END) AS moves
//> record
//> release
RETURN [move IN moves | move.task.key] AS tasks
