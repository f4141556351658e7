// The number of the newest run, and the tenant's rule on the sandbox.
MATCH (ledger:Format)
RETURN ledger.runs AS number, ledger.sandbox AS sandbox
