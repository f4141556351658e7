// Stores a Fact, or a note as a Decision, with the attempt that it comes from. Once for each id.
//> fenced
WITH r, now, t, item
//> attempt
WITH r, now, t, item, a, [(a)<-[:BASED_ON]-(known) WHERE known.id = item.id | known.id] AS earlier
WHERE size(earlier) = 0
FOREACH (once IN CASE WHEN item.kind = 'fact' THEN [1] ELSE [] END |
  CREATE (t)<-[:ABOUT]-(fact:Fact:Memo {
    id: item.id, message: item.text, until: now + item.for_ms, terms: item.terms, run: r.id,
    task: t.id, attempt: a.number, actor: $actor, at: now
  })-[:BASED_ON]->(a), (r)-[:HAS_MEMO]->(fact)
)
FOREACH (once IN CASE WHEN item.kind = 'note' THEN [1] ELSE [] END |
  CREATE (t)<-[:ABOUT]-(note:Decision:Memo {
    id: item.id, kind: 'note', reason: item.text, terms: item.terms, run: r.id, task: t.id,
    attempt: a.number, actor: $actor, at: now
  })-[:BASED_ON]->(a), (r)-[:HAS_MEMO]->(note)
)
WITH r, now, collect({task: t, kind: item.kind, attempt: a.number, note: item.text}) AS notes
//> annotate
RETURN noted AS tasks
