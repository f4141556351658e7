// Each resource, and how many tasks hold it.
MATCH (resource:Resource)
RETURN resource.name AS name, resource.capacity AS capacity, outdegree(resource, 'HELD_BY') AS held
