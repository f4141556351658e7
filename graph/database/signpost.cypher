// Under a graph's name in format 1: the format that it has now, which an older release refuses.
// One that has it open already finds no run here, and cannot count on from `runs` to make one.
MERGE (f:Format) ON CREATE SET f.version = $version, f.runs = point({latitude: 0, longitude: 0})
RETURN f.version AS version
