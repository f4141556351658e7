// Finds or creates p, the node of the version that the map `version` describes.
MERGE (p:Procedure {key: version.key})
ON CREATE SET p:Memo, p.id = version.id, p.version = version.version,
  p.definition = version.definition, p.signature = version.signature, p.terms = version.terms,
  p.draft = version.draft, p.successes = 0, p.failures = 0, p.at = timestamp()
