// The fence check, as an expression. Each claim raises the task's fence and replaces its lease, and
// each move ends the lease. So a superseded writer, and a write sent twice, match nothing.
t.lease = $lease
