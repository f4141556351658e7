// A repair whose own task fails is withdrawn: its later tasks are cancelled, none of them is a
// prerequisite any more, and what it was to mend goes back to where it was.
// Takes and leaves moves.
CALL {
  WITH r, moves
  UNWIND [move IN moves WHERE move.to = 'failed' AND move.task.depth > 0 AND NOT r.cancel
    | move.task] AS broken
  MATCH (broken)<-[:INSERTED]-(repair)-[:MENDS]->(target)
  WITH broken, repair, target
  MATCH (repair)-[:INSERTED]->(step)<-[link:DEPENDS_ON]-(target)
  WITH broken, repair, target, collect(step) AS steps, collect(link) AS links
  FOREACH (gone IN links | DELETE gone)
  SET broken.excused = true, repair.open = false, repair.blamed = true,
    target.reason = 'its repair failed at ' + broken.id + ': ' + broken.reason,
    target.unmet = target.unmet - size([undone IN steps WHERE undone.state <> 'verified'])
  WITH repair, [later IN steps WHERE later.state = 'waiting'
      | {task: later, to: 'cancelled', kind: 'withdrawn'}] + [{
    task: target, kind: 'withdrawn', detail: repair.withdrawal,
    to: CASE WHEN repair.by_hand THEN 'failed' ELSE 'recovering' END,
    note: 'its repair failed at ' + broken.id
  }] AS following
  MATCH (repair)<-[:APPLIED_AS]-(p)
  WITH p, collect(following) AS of_each
  SET p.failures = p.failures + size(of_each)
  WITH of_each
  UNWIND of_each AS of_one
  RETURN collect(of_one) AS withdrawals
}
SET r.excused = r.excused + size(withdrawals)
WITH r, now, reduce(joined = moves, of_one IN withdrawals | joined + of_one) AS moves
