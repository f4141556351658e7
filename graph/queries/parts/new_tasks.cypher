// Adds $tasks to the live run r, with their $details, $needs and $uses. Leaves r, now and moves.
//> create_tasks
WITH r, now, collect({task: t, to: 'ready', kind: 'added', detail: $details[new[2] - $offset]}) AS moves
CALL {
  UNWIND $needs AS pair
  MATCH (dependent:Task {key: pair[0]})
  WITH dependent, pair
  MATCH (prerequisite:Task {key: pair[1]})
  CREATE (dependent)-[:DEPENDS_ON]->(prerequisite)
  WITH dependent, prerequisite
  WHERE prerequisite.state = 'verified' OR (prerequisite.state = 'failed' AND prerequisite.optional)
  WITH dependent, count(prerequisite) AS met
  SET dependent.unmet = dependent.unmet - met
  RETURN count(dependent) AS linked
}
//> use
WITH r, now, moves
//> record
