// Stores item.failure, if there is one, as caused by the attempt a. Takes r, now, t, a and item.
FOREACH (failure IN CASE WHEN item.failure IS NULL THEN [] ELSE [item.failure] END |
  CREATE (a)-[:CAUSED]->(:Failure:Memo {
    id: r.id + '/' + t.id + '@' + toString(t.fence), run: r.id, task: t.id, attempt: a.number,
    category: failure.category, signature: failure.signature, message: failure.message,
    excerpt: failure.excerpt, terms: failure.terms, at: now
  })
  SET a.category = failure.category, a.signature = failure.signature, a.error = failure.message,
    a.excerpt = failure.excerpt
)
