// A projection: what a worker needs to know of the run r.
r {.id, .uid, .workspace, .params, .trusted, .secrets, .sandbox} AS run
