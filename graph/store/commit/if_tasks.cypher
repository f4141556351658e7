// So is each task. Its holder opens and ends effects without a new version, so a move counts them.
UNWIND $tasks AS row
MATCH (t) WHERE ID(t) = row[0]
WITH r, now, sum(toInteger(coalesce(t.version, 0) = row[2]
  AND (row[3] IS NULL OR size(coalesce(t.open_effects, [])) = row[3]))) AS same
WHERE same = size($tasks)
