// Ties a run's failures, facts and notes to it. The edge has what searches ask of their tasks:
// whether a fact holds, how a failure's task ended, and what the attempt that got past it noted.
//> step
UNWIND $nodes AS node
MATCH (m) WHERE ID(m) = node
WITH r, m,
  [(m)-[:BASED_ON]->(a)<-[:HAS_ATTEMPT]-(own) | own.state = 'verified' AND own.attempts = a.number]
    AS verified,
  [(m)<-[:CAUSED]-()<-[:HAS_ATTEMPT]-(t)<-[:ABOUT]-(later:Memo)
    WHERE t.state = 'verified' AND later.attempt = t.attempts AND later.attempt > m.attempt
    | [later.at, coalesce(later.message, later.reason)]] AS notes,
  [(m)<-[:CAUSED]-()<-[:HAS_ATTEMPT]-(failed) | failed.state] AS states
CREATE (r)-[:KEEPS {holds: all(one IN verified WHERE one), notes: notes, state: head(states)}]->(m)
