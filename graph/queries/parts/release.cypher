// Frees the resources of the moved tasks that are no longer in flight. Takes and leaves moves.
CALL {
  WITH moves
  UNWIND [move IN moves WHERE move.task.uses > 0
    AND NOT move.to IN ['running', 'verifying', 'recovering'] | move.task] AS holder
  MATCH (holder)<-[hold:HELD_BY]-()
  DELETE hold
  RETURN count(holder) AS released
}
