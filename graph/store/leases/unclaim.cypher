// Takes back `claim_unread` for tasks that turn out to be damaged, which no rule can be given.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t WHERE t.lease = $lease
SET t.lease = null, t.alarm = null, t.queue = $queue, t.version = $version
