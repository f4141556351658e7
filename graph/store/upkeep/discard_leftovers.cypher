// Deletes some of the Failures whose runs are gone and that nothing rests on, and of the old paces.
CALL {
  MATCH (f:Failure) WHERE indegree(f) + outdegree(f) = 0
  RETURN f AS node
  UNION ALL
  MATCH (pace:Pace) WHERE pace.at <= $before
  RETURN pace AS node
}
WITH node LIMIT $limit
DELETE node
RETURN count(*) AS deleted
