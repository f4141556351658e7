// After a restore, the archived runs are settled when they come back.
MATCH (r:Run) WHERE r.archived
SET r.unsettled = true
