// Adds tasks, and prerequisites of tasks that have not started, or nothing at all. The caller has
// looked for cycles, and the write goes through only if the graph is still as it saw it.
MATCH (r:Run {key: $run})
WHERE NOT r.cancel AND r.marking = 0 AND r.loaded = $offset AND r.extensions = $extensions
CALL {
  UNWIND $targets AS target
  MATCH (t:Task {key: target.task})
  WITH t WHERE t.state = 'waiting'
    OR (t.state IN ['ready', 'held'] AND t.attempts = coalesce(t.earlier_attempts, 0))
  RETURN count(t) AS unstarted
}
WITH r, unstarted WHERE unstarted = size($targets)
CALL {
  WITH r
  MATCH (holder:Task {key: $holder}) WHERE holder.lease = $lease
  RETURN count(holder) AS holding
}
WITH r, holding WHERE $lease IS NULL OR holding = 1
SET r.extensions = r.extensions + 1
WITH r
CALL {
  WITH r
  WITH r WHERE size($tasks) > 0
  //> new_tasks
  RETURN count(r) AS added
}
WITH r, timestamp() AS now
CALL {
  UNWIND $targets AS target
  MATCH (t:Task {key: target.task})
  WITH t, target
  UNWIND target.needs AS need
  MATCH (p:Task {key: need})
  CREATE (t)-[:DEPENDS_ON {inserted: true}]->(p)
  WITH t, target.detail AS detail, sum(CASE
    WHEN p.state = 'verified' OR (p.state = 'failed' AND p.optional) THEN 0 ELSE 1 END) AS more
  SET t.unmet = t.unmet + more
  RETURN collect({task: t, to: 'ready', kind: 'extended', detail: detail}) AS moves
}
CALL {
  WITH r, now, moves
  //> record
  RETURN count(r) AS recorded
}
RETURN r.extensions AS extensions
