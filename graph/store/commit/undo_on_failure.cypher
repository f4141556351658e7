// A run that would now fail begins its undo instead, so that nobody sees it end before that.
FOREACH (once IN CASE WHEN r.counts[$failed] > r.excused
  AND all(i IN $unsettled WHERE coalesce(r.counts[i], 0) = 0) THEN [1] ELSE [] END |
  CREATE (:Event {run: r.uid, seq: r.seq + 1, kind: 'undo_requested', actor: $actor, at: now})
  SET r.seq = r.seq + 1, r.undo = 'stopping', r.undo_ends = 'failed', r.pause = false,
    r.exhausted = null
)
