// Stores the verifier's verdicts. Leaves r, now and moves.
//> verifying
SET a.outcome = CASE WHEN seen.passed THEN a.outcome ELSE 'rejected' END, t.review = null,
  t.reason = null, t.asks = null, t.stands_if_undone = null
//> failure
//> verification
FOREACH (file IN item.artifacts |
  CREATE (a)-[:PRODUCED]->(:Artifact {
    path: file.path, digest: file.digest, size: file.size, blob: file.blob
  })
)
WITH r, now, collect(CASE WHEN seen.passed
  THEN {task: t, to: 'verified', kind: 'verified'}
  ELSE {task: t, to: 'recovering', kind: 'rejected', outcome: 'rejected', note: item.failure.message}
END) AS moves
