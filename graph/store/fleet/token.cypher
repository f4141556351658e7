// The token with a hash.
MATCH (t:Token {key: $key})
RETURN properties(t) AS token
