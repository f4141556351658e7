// An expression that changes whenever the task t moves, or is marked stale without moving.
toString(t.seq) + ' ' + coalesce(t.marked_by, '')
