// Notes up to which node an upgrade has come, and the format once it is through.
MATCH (f:Format) WHERE f.version = 1
SET f.version = $version, f.upgraded_until = $until
