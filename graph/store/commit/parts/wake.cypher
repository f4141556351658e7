// Makes the suspended tasks in `woken` ready. None has an unmet prerequisite, a review or a question
// of approval, since whatever brings one of those moves it on.
WITH r, now, woken, r.seq + 1 AS seq, size([t IN woken WHERE t.expects]) AS expected
FOREACH (t IN woken |
  SET t.state = intern('ready'), t.queue = t.lane + ':ready', t.seq = seq, t.version = $version,
    t.alarm = null, t.listens = null, t.expects = null, t.over_budget = null, t.reason = null
)
SET r.seq = r.seq + size(woken), r.expecting = coalesce(r.expecting, 0) - expected,
  r.counts = [i IN range(0, size($states) - 1) | coalesce(r.counts[i], 0)
    + size(woken) * CASE i WHEN $ready THEN 1 WHEN $suspended THEN -1 ELSE 0 END]
FOREACH (i IN range(0, size(woken) - 1, $pack) |
  CREATE (:Event {
    run: intern(r.uid), seq: seq + i, kind: intern('woken'), was: intern('suspended'),
    to: intern('ready'), tasks: [t IN woken[i..i + $pack] | t.id],
    attempt: [t IN woken[i..i + $pack] | t.attempts], actor: intern($actor), at: now
  })
)
