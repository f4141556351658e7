// A page of the tokens of one tenant, or of all.
MATCH (t:Token) WHERE t.tenant = coalesce($tenant, t.tenant) AND t.id > $after
WITH t ORDER BY t.id LIMIT $limit
RETURN properties(t) AS token
