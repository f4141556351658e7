// Notes what came of a tick: a run, or else an error, which may pause the schedule.
MATCH (s:Schedule {key: $key}) WHERE s.pending = $tick
WITH s, s.paused OR $pauses AS paused
SET s.pending = null, s.paused = paused, s.due = CASE WHEN NOT paused THEN s.next END,
  s.last_run = coalesce($run, s.last_run), s.runs = s.runs + CASE WHEN $run IS NULL THEN 0 ELSE 1 END,
  s.error = $error, s.version = $new_version
