// After a restore, the ticks since the backup may have had their runs.
MATCH (s:Schedule) WHERE NOT s.paused OR s.pending IS NOT NULL
SET s.paused = true, s.due = null, s.pending = null, s.error = $error, s.version = $new_version
