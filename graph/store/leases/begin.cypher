// Stores what the files looked like before the tool started. The first baseline stays.
//> fenced
WITH t, item
//> attempt
SET a.inputs = item.inputs, t.baseline = coalesce(t.baseline, item.baseline)
RETURN t.key AS task
