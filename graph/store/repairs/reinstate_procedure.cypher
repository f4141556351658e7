// Lets the plans that hold a revoked version use it again, and no other run.
MATCH (p:Procedure {key: $key}) WHERE p.listed IS NULL
SET p.state = null, p.decided_by = $actor, p.decided = timestamp()
RETURN p.key AS key
