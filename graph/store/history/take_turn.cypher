// Lets one coordinator at a time report on a tenant, and notes when the first one began.
MATCH (ledger:Format)
WHERE ledger.reporter = $name OR coalesce(ledger.reporter_until, 0) < timestamp()
SET ledger.reporter = $name, ledger.reporter_until = timestamp() + $for_ms,
  ledger.reported_from = coalesce(ledger.reported_from, timestamp() - $lead_ms)
RETURN ledger.reported_from AS from_ms, timestamp() AS now_ms
