// How many runs are carried, and how many others are unfinished.
MATCH (r:Run) WHERE r.key IS NOT NULL
RETURN sum(CASE WHEN r.cargo IS NULL THEN 0 ELSE 1 END) AS carried,
  sum(CASE WHEN r.cargo IS NULL AND r.state IN ['running', 'paused', 'blocked'] THEN 1 ELSE 0 END) AS sharing
