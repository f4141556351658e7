// Stores the procedures of a plan. Only the runs that name them may use them.
UNWIND $versions AS version
//> procedure
SET p.planned = timestamp()
