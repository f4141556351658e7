"""Commands that hand out and revoke tokens."""

from typing import Annotated

from typer import Argument, Option, Typer

from agenttrace.cli.options import AsJson, connect
from agenttrace.cli.output import emit, say, table, tell
from agenttrace.states import Access

app = Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@app.command()
def create(
    role: Annotated[Access, Option(show_default=False)],
    tenant: Annotated[str | None, Option(help="By default your own.")] = None,
    shell: Annotated[bool, Option("--shell", help="Run its commands without approval.")] = False,
    name: Annotated[str, Option(help="Stands for its holder in the history.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    made = connect().tokens.create(role, tenant=tenant, shell=shell, name=name)
    if as_json:
        emit(made)
    else:
        say(made.token)
        tell(f"To revoke it: agenttrace token revoke {made.id}")
        if tenant:
            tell(f"To limit its folders, secrets and pools: agenttrace tenant {tenant} --help")


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the tokens by their ids."""
    found = list(connect().tokens.list())
    if as_json:
        emit({"tokens": found})
        return
    rows = (
        (t.id, t.tenant, t.role, "shell" * t.shell, t.name, "revoked" * t.revoked) for t in found
    )
    table(("ID", "TENANT", "ROLE", "GRANT", "NAME", ""), rows)


@app.command()
def revoke(
    id: Annotated[str, Argument(metavar="ID", show_default=False)], as_json: AsJson = False
) -> None:
    """End a token at once."""
    revoked = connect().tokens.revoke(id)
    emit(revoked) if as_json else say(f"The token {revoked.id} is revoked.")
