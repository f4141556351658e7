// Stores item.failure, if there is one, as caused by the attempt a. Takes r, now, t, a and item.
FOREACH (failure IN CASE WHEN item.failure IS NULL THEN [] ELSE [item.failure] END |
  CREATE (a)-[:CAUSED]->(:Failure {
    id: r.id + '/' + t.id + '@' + toString(t.fence), category: failure.category,
    message: failure.message, excerpt: failure.excerpt, at: now
  })
  SET a.category = failure.category, a.error = failure.message, a.excerpt = failure.excerpt
)
