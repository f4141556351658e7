// Every text that may name a blob, among some of the nodes. It looks at all properties, so that
// none can be forgotten.
MATCH (n) WHERE ID(n) >= $from AND ID(n) < $until
UNWIND [name IN keys(n) WHERE typeOf(n[name]) = 'String' | n[name]] AS text
WITH text WHERE text CONTAINS 'sha256:'
RETURN text
