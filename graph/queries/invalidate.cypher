// Opens a marking on an operator's order, if nothing has happened to the task since it was read.
//> named
WHERE NOT r.cancel AND r.marking = 0 AND item.seen =
//> version
CREATE (r)-[:HAS_MARKING]->(:Marking {id: $request, order: $order, open: true, at: now})
SET r.marking = 1, r.doubted = true, t.decided_by = $request
SET t += item.changes
WITH r, now, t, item
CALL {
  WITH r, now, t, item
  WITH r, now, [yes IN [item.is_retry] WHERE yes
    | {task: t, kind: 'retry', attempt: t.attempts, note: item.reason}] AS notes
  //> annotate
  RETURN count(r) AS annotated
}
RETURN [t.key] AS tasks
