MATCH (a) WHERE ID(a) = t.latest
CREATE (a)-[:CAUSED]->(:Failure:Memo {
  id: r.id + '/' + t.id + '@' + toString(t.fence), run: r.id, task: t.id, attempt: a.number,
  category: v.category, signature: v.signature, message: v.message, excerpt: v.excerpt,
  terms: v.terms, at: now
})
SET a.category = v.category, a.signature = v.signature, a.error = v.message, a.excerpt = v.excerpt
