// Adds the next edges of a loading run that has all its tasks, exactly once. Each of $needs is a
// task and some of its prerequisites.
MATCH (r:Run {key: $run})
WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $size AND r.linked = $offset
SET r.linked = $offset + $edges, r.updated = timestamp()
WITH r
UNWIND $needs AS pair
MATCH (dependent:Task {key: pair[0]})
UNWIND pair[1] AS need
WITH dependent, need
MATCH (prerequisite:Task {key: need})
CREATE (dependent)-[:DEPENDS_ON]->(prerequisite)
