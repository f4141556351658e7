// The runs in which an agent may hold a task.
MATCH (r:Run) WHERE r.state IN ['running', 'paused']
WITH r WHERE r.has_agents
RETURN r.key AS run, r.cancel AS cancelled
