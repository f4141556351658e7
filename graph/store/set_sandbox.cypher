// Sets what the tenant's commands must run in, for its present runs too. Null demands nothing.
MATCH (ledger:Format)
SET ledger.sandbox = $rule
WITH ledger
MATCH (r:Run)
SET r.sandbox = $rule
