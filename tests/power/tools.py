"""The Python tools of the machine's fleet."""

from pathlib import Path

from agenttrace import AsyncContext, Context, Done, tool


def large(name):
    """Too long for the graph, and like no other."""
    return f"{name}\n" * 2000


@tool(effect="idempotent")
def agent(ctx: Context, ledger: str) -> str:
    def pay(name: str) -> None:
        with open(ledger, "a") as file:
            print(name, file=file)

    def find(name: str):
        return Done(None) if name in Path(ledger).read_text().split() else "absent"

    for turn in range(2):
        name = f"{ctx.run}/{turn}"
        assert ctx.step("think", large, name, effect="none") == large(name)
        ctx.step("pay", pay, name, reconcile=find)
        ctx.save(large(f"after {name}"))
    return large(ctx.run)


@tool(effect="idempotent")
async def write_on_shared_loop(ctx: AsyncContext) -> None:
    Path("text").write_text("whole")
