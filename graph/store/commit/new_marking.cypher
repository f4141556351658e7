CREATE (r)-[:HAS_MARKING]->(:Marking {id: $marking, order: $order, open: true, at: now})
