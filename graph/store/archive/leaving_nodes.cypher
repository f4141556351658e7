// Some nodes, with all their edges.
UNWIND $nodes AS node
MATCH (n) WHERE ID(n) = node
RETURN node, labels(n) AS labels, properties(n) AS properties,
  [(n)-[out]->(later) | [type(out), ID(later), properties(out)]] AS outgoing,
  [(n)<-[into]-(earlier) | [type(into), ID(earlier), properties(into)]] AS incoming
