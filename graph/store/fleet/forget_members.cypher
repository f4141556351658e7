// Forgets the processes that have gone and that a newcomer takes the place of.
UNWIND $keys AS key
MATCH (g:Agent {key: key})
DELETE g
