// Ends a token. It stays listed.
MATCH (t:Token) WHERE t.id = $id AND t.tenant = coalesce($tenant, t.tenant)
SET t.revoked = true
WITH t
RETURN properties(t) AS token
