// The number of the newest run.
MATCH (ledger:Format)
RETURN ledger.runs AS number
