MATCH (t)-[link:DEPENDS_ON]->(p) WHERE ID(p) IN v.needs
DELETE link
