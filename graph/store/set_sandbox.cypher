// Sets what the tenant's commands must run in, for its present runs too. Null demands nothing.
MATCH (ledger:Format)
SET ledger.sandbox = $rule
WITH ledger
// An archived run gets it as it comes back.
MATCH (r:Run) WHERE r.archived IS NULL OR r.passage IS NOT NULL
SET r.sandbox = $rule
