// An expression: whether the task t may begin no effect. One with an undo of its own goes on to its
// end, since only a whole task can be undone so.
r.cancel OR t.called_off IS NOT NULL OR (coalesce(r.undo, '') = 'stopping' AND t.undoable IS NULL)
