// Stores what the files looked like before the tool started. The first baseline stays.
//> fenced
SET a.inputs = $inputs, t.baseline = coalesce(t.baseline, $baseline)
RETURN t.key AS task
