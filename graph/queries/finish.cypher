// Ends attempts with what the executor saw. Only a task that leaves the verifier nothing to
// check, review or learn is verified here.
//> fenced
  AND t.state = 'running'
WITH r, now, t, item
//> attempt
WITH r, now, t, item, a,
  item.outcome = 'succeeded' AND size(coalesce(t.open_effects, [])) = 0 AS ended_well
WITH r, now, t, item, a, ended_well,
  CASE WHEN ended_well AND NOT t.checked AND r.marking = 0
    AND coalesce(t.review, t.mended, t.ends_repair, t.agent) IS NULL THEN {passed: true} END AS seen
SET a.outcome = item.outcome, a.ended = now, a.result = item.result, a.log = item.log,
  a.exit_code = item.exit_code, a.later_ms = item.later_ms, a.code = $code,
  a.unstarted = CASE WHEN item.failure.category = 'not_started' THEN true END
//> failure
//> verification
WITH r, now, collect({
  task: t, kind: 'finished', outcome: item.outcome, note: item.failure.message,
  to: CASE
    WHEN NOT ended_well THEN 'recovering'
    WHEN seen IS NULL THEN 'verifying'
    ELSE 'verified'
  END
}) AS moves
//> unblock
//> record
//> release
RETURN [move IN moves WHERE move.task.key IN $keys | move.task.key] AS tasks
