// Indexes hold only keys that we made, and numbers above 0: once a graph has been loaded from a
// snapshot, its indexes miss every 0. Constraints can crash the server, so there are none.
CREATE INDEX FOR (r:Run) ON (r.key, r.state, r.number);
CREATE INDEX FOR (r:Run) ON (r.undo);
CREATE INDEX FOR (r:Run) ON (r.passage);
CREATE INDEX FOR (r:Run) ON (r.updated);
CREATE INDEX FOR (m:Marking) ON (m.open);
CREATE INDEX FOR (t:Task) ON (t.key, t.queue, t.alarm, t.expires);
CREATE INDEX FOR (e:Event) ON (e.run, e.seq);
CREATE INDEX FOR (resource:Resource) ON (resource.key);
CREATE INDEX FOR (effect:Effect) ON (effect.key);
CREATE INDEX FOR (pace:Pace) ON (pace.key);
CREATE INDEX FOR (token:Token) ON (token.key);
CREATE INDEX FOR (f:Failure) ON (f.signature);
CREATE INDEX FOR (fault:Fault) ON (fault.key, fault.signature);
CREATE FULLTEXT INDEX FOR (fault:Fault) ON (fault.marks);
CREATE FULLTEXT INDEX FOR (fault:Noted) ON (fault.marks);
CREATE INDEX FOR (p:Procedure) ON (p.key);
CREATE FULLTEXT INDEX FOR (m:Memo) ON (m.terms);
CREATE INDEX FOR (g:Agent) ON (g.key);
CREATE INDEX FOR (schedule:Schedule) ON (schedule.key, schedule.due);
CREATE INDEX FOR (s:Step) ON (s.page);
CREATE INDEX FOR (signal:Signal) ON (signal.key, signal.box);
// A query that waits for its turn stays blind to a label or an edge type that did not exist when it
// was sent, so that two could MERGE the same node. So all exist from the start.
CREATE (n:Artifact:Attempt:Checkpoint:Decision:Embedded:Fact:Format:Lane:Receipt:Repair:Tenant:Verification),
  (n)-[:ABOUT]->(n), (n)-[:AFTER]->(n), (n)-[:APPLIED_AS]->(n), (n)-[:BASED_ON]->(n),
  (n)-[:CALLED]->(n), (n)-[:CAUSED]->(n), (n)-[:CHECKED]->(n), (n)-[:DECLARES]->(n),
  (n)-[:DEPENDS_ON]->(n),
  (n)-[:HANDED_OFF_TO]->(n), (n)-[:HAS_ATTEMPT]->(n), (n)-[:HAS_LANE]->(n),
  (n)-[:HAS_MARKING]->(n), (n)-[:HAS_MEMO]->(n), (n)-[:HAS_TASK]->(n), (n)-[:HELD_BY]->(n),
  (n)-[:INSERTED]->(n), (n)-[:LEARNED_FROM]->(n), (n)-[:MENDS]->(n), (n)-[:OF]->(n),
  (n)-[:PRODUCED]->(n), (n)-[:RESOLVED_BY]->(n), (n)-[:USES]->(n),
  (n)-[:JUDGED]->(n), (n)-[:SHOWS]->(n),
  (n)-[:CITES]->(n), (n)-[:HAS_RECEIPT]->(n), (n)-[:KEEPS]->(n)
DELETE n
