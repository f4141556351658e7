// Other commits move the counts too, so the machine's $rules are applied to them here.
FOREACH (changed IN [state IN [head([rule IN $rules
  WHERE all(i IN rule[1] WHERE coalesce(r.counts[i], 0) = CASE WHEN i = $failed THEN r.excused ELSE 0 END)
    AND CASE rule[2] WHEN 'exhausted' THEN coalesce(r.exhausted, false)
      WHEN 'unexpecting' THEN coalesce(r.expecting, 0) = 0 ELSE true END
  | rule[0]])] WHERE state <> r.state] |
  CREATE (:Event {run: r.uid, seq: r.seq + 1, kind: 'run_' + changed, to: changed, actor: $actor, at: now})
  SET r.seq = r.seq + 1, r.state = changed, r.updated = now, r.pause = r.pause AND changed = 'paused'
)
