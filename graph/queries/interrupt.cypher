// Ends leases whose holders cannot finish. Only the phase that was under way is repeated.
// The sweeper passes $lapsed_only, so that a renewal that came first wins.
//> fenced
  AND (NOT $lapsed_only OR t.alarm <= now)
// Nobody knows which task of a batch was at fault, so each goes on alone and uncharged.
WITH r, now, collect(t) AS held
UNWIND held AS t
WITH r, now, t, t.state = 'running' AS executing,
  size(held) > 1 AS shared, CASE WHEN $charged AND size(held) = 1 THEN 1 ELSE 0 END AS charge
//> attempt
FOREACH (once IN CASE WHEN executing THEN [1] ELSE [] END |
  SET a.outcome = 'interrupted', a.ended = now, a.error = $reason, a.lapsed = true,
    a.code = $code, a.unstarted = CASE WHEN $unstarted THEN true END,
    a.log = CASE WHEN NOT shared THEN $log END, t.interruptions = coalesce(t.interruptions, 0) + charge
)
SET t.lapses = coalesce(t.lapses, 0) + charge, t.alone = CASE WHEN shared THEN 1 ELSE t.alone END
WITH r, now, collect(CASE WHEN executing
  THEN {task: t, to: 'recovering', kind: 'interrupted', outcome: 'interrupted', note: $reason}
  ELSE {task: t, to: t.state, kind: 'lease_lost', note: $reason}
END) AS moves
//> record
//> release
RETURN [move IN moves | move.task.key] AS tasks
