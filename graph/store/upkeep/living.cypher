// Those of some keys that tasks have.
UNWIND $keys AS key
MATCH (t:Task {key: key})
RETURN key
