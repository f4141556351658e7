// Some tasks, with all that is theirs alone. Their failures, facts and notes are the memory's.
UNWIND $nodes AS node
MATCH (t) WHERE ID(t) = node
WITH t, [(t)<-[:ABOUT]-(about) WHERE NOT about:Memo | ID(about)] AS records,
  [(t)-[:HAS_ATTEMPT]->(a) | ID(a)] AS attempts,
  [(t)-[:HAS_ATTEMPT]->(checked)<-[:CHECKED|OF]-(seen) | ID(seen)] AS evidence,
  [(t)-[:HAS_ATTEMPT]->(maker)-[:PRODUCED]->(file) | ID(file)] AS artifacts
RETURN [ID(t)] + records + attempts + evidence + artifacts AS parts
