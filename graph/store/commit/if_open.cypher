// Nobody else has finished the marking.
MATCH (r)-[:HAS_MARKING]->(m) WHERE m.id = $marking AND m.open
