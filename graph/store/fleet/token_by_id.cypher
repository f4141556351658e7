// A row if the token is still good.
MATCH (t:Token) WHERE t.id = $id AND NOT t.revoked
RETURN t.id AS id
