// Stores the verifier's verdicts, and with them readies the tasks that waited for these.
//> verdict
//> unblock
//> record
//> release
RETURN [move IN moves WHERE move.task.key IN $keys | move.task.key] AS tasks
