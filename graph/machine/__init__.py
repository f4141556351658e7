"""The rules: functions from a snapshot of some tasks and one event to a `Change`. No I/O."""
