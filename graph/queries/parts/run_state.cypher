// Derives the run's state from its counts, and writes an Event if it changed. Takes r and now.
// The counts are: 0 waiting, 1 held, 2 ready, 3 running, 4 verifying, 5 verified, 6 recovering,
// 7 uncertain, 8 failed, 9 cancelled.
FOREACH (changed IN [state IN [CASE
  WHEN r.state = 'loading' THEN 'loading'
  WHEN r.cancel THEN
    CASE WHEN r.counts[0..5] + r.counts[6..8] = [0, 0, 0, 0, 0, 0, 0] THEN 'cancelled' ELSE 'running' END
  WHEN r.counts[1..5] + r.counts[6..8] = [0, 0, 0, 0, 0, 0] THEN
    CASE WHEN r.counts[8] > r.excused THEN 'failed' ELSE 'succeeded' END
  WHEN r.pause THEN 'paused'
  WHEN r.counts[2..5] = [0, 0, 0] AND r.counts[6] = 0 THEN 'blocked'
  ELSE 'running'
END] WHERE state <> r.state] |
  CREATE (:Event {
    run: r.uid, seq: r.seq + 1, kind: 'run_' + changed, to: changed, actor: $actor, at: now
  })
  SET r.seq = r.seq + 1, r.state = changed, r.updated = now,
    r.pause = r.pause AND changed = 'paused'
)
