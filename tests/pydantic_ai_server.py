"""An MCP server on stdio with one tool, which pays into the ledger of the folder that is given."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("bank")


@server.tool()
def pay(order: str) -> str:
    with Path(sys.argv[1], "ledger").open("a") as ledger:
        print("pay", order, file=ledger)
    return f"paid {order}"


if __name__ == "__main__":
    server.run()
