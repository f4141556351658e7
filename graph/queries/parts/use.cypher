// Links tasks to the resources that $uses names.
CALL {
  UNWIND $uses AS pair
  MATCH (user:Task {key: pair[0]})
  WITH user, pair
  MATCH (resource:Resource {key: pair[1]})
  CREATE (user)-[:USES]->(resource)
  RETURN count(pair) AS used
}
