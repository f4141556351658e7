// Stores a token by its hash.
MERGE (t:Token {key: $key})
SET t.id = $id, t.tenant = $tenant, t.role = $role, t.shell = $shell, t.name = $name,
  t.created = timestamp(), t.revoked = false
