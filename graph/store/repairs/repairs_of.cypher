// The repairs that mend some tasks, or inserted them.
UNWIND $nodes AS node
MATCH (t) WHERE ID(t) = node
MATCH (t)<-[:MENDS|INSERTED]-(repair)
WITH DISTINCT repair
MATCH (repair)-[:MENDS]->(target)
RETURN repair {.attempt, .signature, .open, .blamed, .by_hand, .withdrawal, node: ID(repair),
  target: target.key, steps: [(repair)-[:INSERTED]->(step) | step.key]} AS repair
