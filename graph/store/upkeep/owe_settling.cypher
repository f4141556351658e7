// After a restore, the archived runs with numbers in a range are settled when they come back.
MATCH (r:Run) WHERE r.number > $from AND r.number <= $until
WITH r WHERE r.archived
SET r.unsettled = true
