// Derives the run's state from its counts, and writes an Event if it changed.
// Takes and leaves r, now and moves.
WITH r, now, moves, [i IN range(0, size($states) - 1) WHERE r.counts[i] > 0 | $states[i]] AS present
WITH r, now, moves, present,
  any(s IN present WHERE s IN ['ready', 'running', 'verifying', 'recovering']) AS moving,
  ('held' IN present OR 'uncertain' IN present) AS asking,
  [f IN range(0, size($states) - 1) WHERE $states[f] = 'failed' | r.counts[f]][0] AS failures
WITH r, now, moves,
  CASE
    WHEN r.state = 'loading' THEN 'loading'
    WHEN r.cancel AND (moving OR asking OR 'waiting' IN present) THEN 'running'
    WHEN r.cancel THEN 'cancelled'
    WHEN NOT moving AND NOT asking AND failures > r.excused THEN 'failed'
    WHEN NOT moving AND NOT asking THEN 'succeeded'
    WHEN r.pause THEN 'paused'
    WHEN moving THEN 'running'
    ELSE 'blocked'
  END AS state
FOREACH (changed IN CASE WHEN state = r.state THEN [] ELSE [state] END |
  CREATE (:Event {
    run: r.uid, seq: r.seq + 1, kind: 'run_' + changed, to: changed, actor: $actor, at: now
  })
  SET r.seq = r.seq + 1, r.state = changed, r.updated = now,
    r.pause = r.pause AND changed = 'paused'
)
WITH r, now, moves
