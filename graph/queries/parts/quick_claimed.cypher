// An expression: what a worker needs to know of an ordinary task t.
[t.key, t.id, t.spec, t.fence, t.generation, t.lease_ms, t.checked, outdegree(t, 'DEPENDS_ON')]
