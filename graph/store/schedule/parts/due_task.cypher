// An expression: the words that say which task t is, and how to offer it.
t.key + ' ' + t.id + ' ' + t.fence + ' ' + coalesce(t.priority, 0) + ' ' + t.position + ' '
  + coalesce(t.interruptions, 0) + ' ' + coalesce(t.alone, t.failures, 0)
