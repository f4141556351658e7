// Stores a schedule, unless its id is taken.
MERGE (s:Schedule {key: $key}) ON CREATE SET s += $values
