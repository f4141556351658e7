// Some nodes, without what only a search needs.
UNWIND $nodes AS node
MATCH (n) WHERE ID(n) = node
RETURN node, labels(n) AS labels,
  [name IN keys(n) WHERE NOT name IN ['vector', 'terms', 'starts'] | [name, n[name]]] AS properties
