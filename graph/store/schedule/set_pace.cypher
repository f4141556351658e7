// Notes how long one task of a kind takes. It only sizes batches.
MERGE (p:Pace {key: $key})
SET p.microseconds = $microseconds, p.at = timestamp()
