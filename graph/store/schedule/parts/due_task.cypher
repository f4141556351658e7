// Returns `tasks`: for each t, the words that say which it is and how to offer it.
RETURN string.join(collect(t.key + ' ' + t.id + ' ' + t.fence + ' ' + coalesce(t.priority, 0) + ' '
  + t.position + ' ' + coalesce(t.interruptions, 0) + ' ' + coalesce(t.alone, t.failures, 0)), ' ') AS tasks
