// An expression: how many more tasks may take `resource` at `now`.
CASE WHEN resource.rate - size([at IN resource.starts WHERE at > now - resource.period_ms])
  < resource.capacity - outdegree(resource, 'HELD_BY')
THEN resource.rate - size([at IN resource.starts WHERE at > now - resource.period_ms])
ELSE resource.capacity - outdegree(resource, 'HELD_BY') END
