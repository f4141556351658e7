"""Keeps `git clean` and `git stash --all` from taking the record of effects with them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from agenttrace.system.disk import sync, sync_folders
from agenttrace.system.settings import HOME_NAME, IN_CHECKOUT, project_of


def shelter(home: Path) -> None:
    """Where this fails the fleet works all the same, and `doctor` says that it is exposed."""
    with suppress(OSError):
        if home.match(IN_CHECKOUT):
            if not os.path.lexists(link := project_of(home) / HOME_NAME):
                _exclude(link)
                link.symlink_to(IN_CHECKOUT)
        elif checkout_of(home) and not _is_repository(home):
            # Git leaves another repository alone, but `git add` would stumble over it.
            _exclude(home)
            for folder in ("objects", "refs"):
                (home / ".git" / folder).mkdir(parents=True, exist_ok=True)
            (home / ".git/HEAD").write_text("ref: refs/heads/main\n")
            sync(home / ".git/HEAD")
            sync_folders([home / ".git"])


def exposure(home: Path) -> str:
    """For people: which clean-up could delete it. Empty if none."""
    if home.match(IN_CHECKOUT) or not (top := checkout_of(home)):
        return ""
    force = "-ff" if _is_repository(home) else "-f"
    if project_of(home) == top and (top / ".git").is_dir():
        return f"`git clean -xd {force}` would delete it. Stop it, and move it to {IN_CHECKOUT}"
    return f"`git clean -xd {force}` would delete it. Move it out, and set AGENTTRACE_HOME"


def checkout_of(home: Path) -> Path | None:
    return next((folder for folder in home.parents if os.path.exists(folder / ".git")), None)


def _is_repository(home: Path) -> bool:
    """Not to git, if a power cut has emptied this file."""
    with suppress(OSError):
        return bool((home / ".git/HEAD").read_bytes().strip(b"\0"))
    return False


def _exclude(path: Path) -> None:
    import subprocess

    top = checkout_of(path)
    assert top
    if not (top / ".git").is_dir():  # a worktree or a submodule
        ask = ["git", "rev-parse", "--git-common-dir"]
        said = subprocess.run(ask, cwd=top, capture_output=True, check=False).stdout
        file = top / os.fsdecode(said.rstrip(b"\n") or b".git") / "info/exclude"
    else:
        file = top / ".git/info/exclude"
    escaped = re.sub(r"[\\*?\[ ]", r"\\\g<0>", f"/{path.relative_to(top)}")
    line = os.fsencode(HOME_NAME if path.name == HOME_NAME else escaped)
    file.parent.mkdir(exist_ok=True)
    with file.open("a+b") as excluded:
        excluded.seek(0)
        if line not in excluded.read().splitlines():
            excluded.write(b"\n%b\n" % line)
    sync(file)
    sync_folders([file.parent])
