"""How a caller's wish changes what the fleet should consist of."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from agenttrace.deploy.local.control import Wish
from agenttrace.deploy.local.services import Shape
from agenttrace.text.keys import digest_of
from agenttrace.tools.versions import versions

# These differ between two terminals, or two commands, of the same person.
_INCIDENTAL = {
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "GPG_TTY", "WINDOWID", "TMUX_PANE"),
    *("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TERM_SESSION_ID", "XDG_SESSION_ID"),
    *("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PYTEST_CURRENT_TEST"),
    *("AGENTTRACE_HOME", "AGENTTRACE_TOOLS"),
}


def grant(
    wish: Wish, shape: Shape, is_busy: Callable[[], bool], has_schedules: Callable[[], bool] = bool
) -> tuple[Shape, str]:
    """The new shape, and what to tell the caller if the workers are not as they asked."""
    if not wish.work:
        return shape, ""
    tools, stamp = wish.tools, _stamp(wish.environment)
    is_another = (tools, stamp) != (shape.tools, shape.environment_stamp)
    # Schedules need their tools and their environment after the command that added them.
    stands = shape.standing or (shape.work and is_another and has_schedules())
    if stands and not (wish.standing and tools):
        kept = [source for source in shape.tools if os.sep not in source or os.path.exists(source)]
        tools = list(dict.fromkeys([*kept, *tools]))
    wished = replace(
        shape,
        work=True,
        tools=tools,
        tools_stamp=digest_of([tools, versions(tools)]),
        environment_stamp=stamp,
    )
    if wish.standing:
        pools = [pool for pool in dict.fromkeys([*shape.pools, *wish.pools]) if pool != "default"]
        flower = shape.flower if wish.flower is None else wish.flower
        sizes = shape.sizes | wish.sizes
        return replace(wished, standing=True, sizes=sizes, pools=pools, flower=flower), ""
    if not shape.work:
        return wished, ""
    # `up` chose a standing fleet's environment, and only `up` changes it.
    allowed = replace(wished, environment_stamp=shape.environment_stamp) if stands else wished
    if allowed != shape and wish.may_restart and not is_busy():
        shape = allowed
    differences = [
        what
        for what, stamp in (("environment", "environment_stamp"), ("list of tools", "tools_stamp"))
        if getattr(shape, stamp) != getattr(wished, stamp)
    ]
    if not differences:
        return shape, ""
    return shape, (
        f"The running workers keep their own {' and '.join(differences)}, and yours may differ. "
        "`agenttrace up` restarts them with yours."
    )


def _stamp(environment: Mapping[str, str]) -> str:
    return digest_of(
        {name: value for name, value in environment.items() if name not in _INCIDENTAL}
    )
