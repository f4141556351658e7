// How long one task took lately, for each kind of work.
UNWIND $keys AS key
MATCH (p:Pace {key: key})
RETURN key, p.microseconds AS microseconds
