// Gives the tasks among some nodes what the machine reads, and drops what it can derive.
MATCH (f:Format) WHERE f.version = 1
WITH count(f) AS old WHERE old > 0
MATCH (t) WHERE ID(t) >= $from AND ID(t) < $until
WITH t WHERE t:Task
MATCH (t)<-[:HAS_TASK]-(r)
WITH t, r.uid AS uid, indegree(t, 'HELD_BY') > 0 AS holds,
  head([(t)-[:HAS_ATTEMPT]->(a) WHERE a.number = t.attempts | ID(a)]) AS latest,
  CASE WHEN t.state <> 'waiting' THEN null WHEN t.review IS NOT NULL THEN 'verifying'
    WHEN t.asks IS NOT NULL THEN 'held' ELSE 'ready' END AS next
SET t.latest = latest, t.holds = CASE WHEN holds THEN true END, t.next = next,
  t.next_queue = CASE WHEN next = 'held' THEN uid + ':held'
    WHEN next = 'verifying' AND t.uses > 0 THEN t.lane + ':rechecking' ELSE t.lane + ':' + next END,
  t.bound_for = CASE WHEN next = 'verifying' THEN coalesce(t.bound_for, 'ready') ELSE t.bound_for END,
  t.verification = null, t.generation = CASE WHEN t.generation > 1 THEN t.generation END,
  t.priority = CASE WHEN t.priority <> 0 THEN t.priority END,
  t.lane = intern(t.lane), t.effect = intern(t.effect), t.state = intern(t.state)
