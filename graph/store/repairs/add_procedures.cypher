// Lists these versions for all runs. A new one is proposed, and the one that it replaces loses its
// approval.
UNWIND $versions AS version
//> procedure
SET p.state = coalesce(p.state, 'proposed'), p.listed = true, p.draft = null
WITH p
MATCH (old:Procedure) WHERE old.id = p.id AND old.key <> p.key AND old.listed
SET old.listed = null, old.state = CASE WHEN old.state = 'revoked' THEN 'revoked' END
