// Adds a warning to a run, unless it has one that starts with $subject, or has enough.
MATCH (r:Run {key: $run})
WITH r, coalesce(r.warnings, []) AS known
WHERE size(known) < $limit AND none(earlier IN known WHERE earlier STARTS WITH $subject)
SET r.warnings = known + [$text]
