"""The tools that a real model plans with."""

import shutil

from agenttrace import Context, tool


def inside(ctx, name):
    if not (path := (ctx.workspace / name).resolve()).is_relative_to(ctx.workspace.resolve()):
        raise ValueError(f"{name} is outside the workspace")
    return path


@tool(effect="idempotent")
def write_file(ctx: Context, path: str, text: str):
    """Write the text to a file."""
    inside(ctx, path).write_text(text)


@tool(effect="idempotent")
def copy_file(ctx: Context, source: str, target: str):
    """Copy a file."""
    shutil.copyfile(inside(ctx, source), inside(ctx, target))


@tool(effect="idempotent")
def upper_case(ctx: Context, source: str, target: str):
    """Write a file's text in upper case to another file."""
    inside(ctx, target).write_text(inside(ctx, source).read_text().upper())
