// Keeps, as winners, the tasks t for which their resources have room. Takes and leaves r and now.
WITH r, now, collect({task: t, resources: [(t)-[:USES]->(resource) | resource]}) AS candidates
// Each winner counts against the capacity that is left for the candidates after it.
WITH r, now, reduce(won = [], c IN [c IN candidates WHERE size(c.resources) > 0] |
  CASE WHEN all(resource IN c.resources WHERE size([w IN won WHERE resource IN w.resources]) < (
    //> room
  ))
  THEN won + [c] ELSE won END) + [c IN candidates WHERE size(c.resources) = 0] AS winners
WHERE size(winners) > 0
