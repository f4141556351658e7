// Changes a schedule that is as it was read.
MATCH (s:Schedule {key: $key}) WHERE s.version = $version
SET s += $values, s.version = $new_version
RETURN s.key AS key
