MATCH (a) WHERE ID(a) = t.latest
CREATE (a)-[:PRODUCED]->(:Artifact {path: v.path, digest: v.digest, size: v.size, blob: v.blob})
