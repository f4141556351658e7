// A node with `tasks` stands for as many events in a row. FalkorDB merges new nodes into its table
// of labels only if labels() is called before the next SET. Unmerged, they slow every later write.
UNWIND $events AS e
CREATE (:Event {
  run: intern(r.uid), seq: r.seq + e.number, kind: intern(e.kind), task: e.task, tasks: e.tasks,
  was: intern(e.was), to: e.to, attempt: e.attempt, outcome: intern(e.outcome), note: e.note,
  detail: e.detail, actor: intern($actor), at: now
})
WITH r, now, count(labels(CASE WHEN $merges THEN r END)) AS done
