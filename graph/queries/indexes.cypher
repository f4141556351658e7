// Indexes hold only keys that we made, and numbers. Constraints can crash the server, so there
// are none.
CREATE INDEX FOR (r:Run) ON (r.key, r.state, r.marking);
CREATE INDEX FOR (t:Task) ON (t.key, t.queue, t.alarm, t.expires);
CREATE INDEX FOR (e:Event) ON (e.run, e.seq);
CREATE INDEX FOR (resource:Resource) ON (resource.key);
CREATE INDEX FOR (effect:Effect) ON (effect.key);
CREATE INDEX FOR (token:Token) ON (token.key);
CREATE INDEX FOR (f:Failure) ON (f.signature);
CREATE INDEX FOR (p:Procedure) ON (p.key);
CREATE FULLTEXT INDEX FOR (m:Memo) ON (m.terms);
CREATE INDEX FOR (g:Agent) ON (g.key)
