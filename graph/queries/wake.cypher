// Makes tasks due whose backoff has run out.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t WHERE t.lease IS NULL AND t.alarm <= timestamp()
SET t.alarm = null, t.woken = timestamp(), t.queue = t.lane + ':' + t.state
