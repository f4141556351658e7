// Marks the next tasks of an open marking, which come prerequisites first. A task that has evidence
// must be reviewed by the verifier. One that has none only waits for its prerequisites again.
MATCH (r:Run {key: $run}) WHERE NOT r.cancel
WITH r, timestamp() AS now
MATCH (r)-[:HAS_MARKING]->(m) WHERE m.id = $id AND m.open
WITH r, now
UNWIND $items AS item
MATCH (t:Task {key: item.task})
WITH r, now, t, item, t.attempts > coalesce(t.earlier_attempts, 0) AS begun,
  coalesce(t.state = 'failed' AND t.optional, false) AS passed_over, $refresh = t.refresh AS same_refresh
WHERE coalesce(t.marked_by, '') <> $id
WITH r, now, t, item, begun, same_refresh,
  t.state = 'verified' OR (passed_over AND (begun OR item.review = 'invalidated')) AS left,
  begun AND (t.review IS NULL OR item.review = 'invalidated') AS is_news,
  // An approval that has not been used was given for what is now in doubt.
  CASE
    WHEN t.permit = t.attempts AND t.permit_from = 'approval' THEN 'repeat'
    WHEN t.approval AND NOT begun THEN 'start'
  END AS asks_again
SET t.marked_by = $id, t.refresh = coalesce($refresh, t.refresh),
  t.review = CASE WHEN is_news THEN item.review ELSE t.review END,
  t.stale = CASE WHEN begun THEN true ELSE t.stale END,
  t.overtaken = CASE WHEN t.lease IS NOT NULL THEN true END,
  t.reason = CASE WHEN left THEN item.reason ELSE t.reason END,
  t.redone = CASE
    WHEN same_refresh OR ($refresh IS NULL AND NOT t.state IN ['verified', 'failed']) THEN t.redone
  END,
  t.asks = coalesce(t.asks, asks_again),
  t.permit = CASE WHEN asks_again IS NULL THEN t.permit END,
  t.tried = CASE WHEN same_refresh OR $after_repair OR NOT left THEN t.tried END
WITH r, now, collect({task: t, left: left, is_news: is_news, item: item}) AS marks
CALL {
  WITH marks
  UNWIND [mark IN marks WHERE mark.left | mark.task] AS doubted
  MATCH (doubted)<-[:DEPENDS_ON]-(dependent)
  WITH dependent, count(doubted) AS lost
  SET dependent.unmet = dependent.unmet + lost
  RETURN count(dependent) AS raised
}
CALL {
  WITH r, now, marks
  UNWIND [mark IN marks WHERE mark.is_news] AS mark
  WITH r, now, mark.task AS t, mark.item AS item
  //> attempt
  CREATE (t)<-[:ABOUT]-(d:Decision {
    id: r.id + '/' + t.id + '!' + $id, kind: 'stale', choice: 'verifying', reason: item.reason,
    actor: $actor, at: now
  })-[:BASED_ON]->(a)
  WITH t, d, a
  MATCH (a)<-[:CHECKED]-(v) WHERE v.id = t.verification
  CREATE (d)-[:BASED_ON]->(v)
  RETURN count(d) AS decided
}
WITH r, now, [mark IN marks | {
  task: mark.task, note: mark.item.reason, attempt: mark.task.attempts, is_news: mark.is_news,
  kind: CASE WHEN mark.is_news THEN 'stale' ELSE 'blocked' END,
  to: CASE
    WHEN mark.task.lease IS NOT NULL THEN null
    WHEN mark.task.state IN ['verified', 'failed'] AND mark.is_news THEN mark.task.state
    WHEN mark.left THEN 'ready'
    WHEN NOT mark.is_news AND mark.task.unmet = 0 THEN null
    WHEN mark.task.state = 'held' AND mark.task.stands_if_undone = 1 THEN 'verified'
    WHEN mark.task.state IN ['ready', 'held'] THEN 'ready'
    WHEN mark.task.state = 'verifying' THEN 'verifying'
  END
}] AS changes
CALL {
  WITH r, now, changes
  WITH r, now, [change IN changes WHERE change.to IS NULL AND change.is_news] AS notes
  //> annotate
  RETURN count(r) AS annotated
}
WITH r, now, [change IN changes WHERE change.to IS NOT NULL] AS moves
//> record
//> release
RETURN size(moves) AS moved
