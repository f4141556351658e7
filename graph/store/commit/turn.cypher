// The resource by which the repairs of one fault take turns.
MERGE (turn:Resource {key: $turn.key}) ON CREATE SET turn.name = $turn.name, turn.capacity = 1
