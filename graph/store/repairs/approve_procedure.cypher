// Approves one version for all runs, unless another has been listed under its id meanwhile.
MATCH (p:Procedure {key: $key})
CALL {
  WITH p
  MATCH (other:Procedure) WHERE other.id = p.id AND other.key <> p.key AND other.listed
  RETURN count(other) AS newer
}
WITH p, newer WHERE newer = 0
SET p.state = 'approved', p.listed = true, p.decided_by = $actor, p.decided = timestamp()
RETURN p.key AS key
