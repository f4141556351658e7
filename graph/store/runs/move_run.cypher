// Gives a run another workspace, and its agents' attempts other folders. With $when_idle, only if
// nobody holds one of its tasks. The events of an archived run cannot grow.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
CALL {
  WITH r, now
  MATCH (t:Task) WHERE t.alarm > now
  WITH r, t WHERE t.lease IS NOT NULL
  MATCH (t)<-[:HAS_TASK]-(owner) WHERE owner.key = r.key
  RETURN count(t) AS held
}
WITH r, now, held WHERE held = 0 OR NOT $when_idle
FOREACH (once IN CASE WHEN r.state = 'loading' OR r.archived THEN [] ELSE [1] END |
  CREATE (:Event {run: r.uid, seq: r.seq + 1, kind: 'moved', note: $workspace, actor: $actor, at: now})
  SET r.seq = r.seq + 1
)
SET r.workspace = $workspace, r.move = $move
WITH r
CALL {
  UNWIND $folders AS folder
  WITH folder.node AS node, folder.cwd AS cwd
  MATCH (a) WHERE ID(a) = node
  SET a.cwd = cwd
  RETURN count(a) AS attempts
}
RETURN r.key AS run
