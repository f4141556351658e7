// Lists as proposed those of an agent's procedures whose ids are free. It cannot replace any.
UNWIND $versions AS version
CALL {
  WITH version
  MATCH (other:Procedure) WHERE other.id = version.id AND (other.listed OR other.planned > 0)
  RETURN count(other) AS taken
}
WITH version, taken WHERE taken = 0
//> procedure
SET p.state = coalesce(p.state, 'proposed'), p.listed = true
