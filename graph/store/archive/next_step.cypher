// The step that a passage has come to. No row once it is over.
//> in_passage
RETURN r.step AS step
