// Gives a carried run other files. Tasks that start from now on get these.
//> run
SET r.cargo = $cargo, r.carried_tools = $tools
RETURN r.key AS run
