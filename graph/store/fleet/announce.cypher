// A fleet process says what it is, and that it is alive.
MERGE (g:Agent {key: $key})
SET g.profile = $profile, g.seen = timestamp(), g.left = false
