// Deletes a schedule. Its runs stay.
MATCH (s:Schedule {key: $key})
DELETE s
