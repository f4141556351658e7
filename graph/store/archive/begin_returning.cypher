// Starts to bring back a run that has wholly left.
MATCH (r:Run {key: $run})
WITH r WHERE r.crossings = $crossings AND r.archived AND r.passage IS NULL
MATCH (ledger:Format)
SET r.passage = 'returning', r.step = 0, r.stirred = timestamp(), r.sandbox = ledger.sandbox
