// The Decision of a model that wrote the plan.
CREATE (r)<-[:ABOUT]-(:Decision {
  id: r.id + '!plan', kind: 'plan', actor: $actor, at: r.created, observed: $origin.prompt,
  reason: $origin.model + ' wrote the plan, at try ' + toString($origin.tries)
})-[:BASED_ON]->(:Fact {
  id: r.id + '!model', model: $origin.model, input_tokens: $origin.input_tokens,
  output_tokens: $origin.output_tokens,
  message: $origin.model + ' read ' + coalesce(toString($origin.input_tokens), 'uncounted')
    + ' tokens and wrote ' + coalesce(toString($origin.output_tokens), 'uncounted')
})
