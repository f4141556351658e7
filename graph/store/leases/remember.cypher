// Stores a Fact, or a note as a Decision, with the attempt that it comes from. Once for each id.
//> fenced
WITH r, now, t, a, $kind AS kind, $text AS note,
  [(a)<-[:BASED_ON]-(known) WHERE known.id = $id | known.id] AS earlier WHERE size(earlier) = 0
CREATE (t)<-[:ABOUT]-(m:Memo {id: $id, terms: $terms, run: r.id, task: t.id, attempt: a.number,
  actor: $actor, at: now})-[:BASED_ON]->(a), (r)-[:HAS_MEMO]->(m)
FOREACH (fact IN [k IN [kind] WHERE k = 'fact'] | SET m:Fact, m.message = note, m.until = now + $for_ms)
FOREACH (own IN [k IN [kind] WHERE k = 'note'] | SET m:Decision, m.reason = note, m.kind = kind)
//> annotate
