// A page of a run's tasks as they are stored, with what the run has added to them.
//> run
MATCH (r)-[:HAS_TASK]->(t) WHERE t.position >= $from AND t.position < $until
RETURN t.spec AS spec, t.state AS state, t.parent AS parent, t.undoes AS undoes, t.depth AS depth,
  [(t)-[link:DEPENDS_ON]->(p) WHERE link.inserted | p.id] AS inserted
ORDER BY t.position
