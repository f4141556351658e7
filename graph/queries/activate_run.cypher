// Makes a fully loaded run visible, all at once, with the Decision of a model that planned it.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $size
  AND r.linked = $edges
SET r.state = 'running'
FOREACH (origin IN $origins |
  CREATE (r)<-[:ABOUT]-(:Decision {
    id: r.id + '!plan', kind: 'plan', actor: $actor, at: r.created, observed: origin.prompt,
    reason: origin.model + ' wrote the plan, at try ' + toString(origin.tries)
  })-[:BASED_ON]->(:Fact {
    id: r.id + '!model', model: origin.model, input_tokens: origin.input_tokens,
    output_tokens: origin.output_tokens,
    message: origin.model + ' read ' + coalesce(toString(origin.input_tokens), 'uncounted')
      + ' tokens and wrote ' + coalesce(toString(origin.output_tokens), 'uncounted')
  })
)
WITH r, timestamp() AS now
//> run_state
WITH r
RETURN r.state AS state
