// The procedures that a run's plan holds.
UNWIND $keys AS key
MATCH (p:Procedure {key: key})
RETURN p.definition AS definition
