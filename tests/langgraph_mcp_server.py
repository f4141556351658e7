"""An MCP server over stdio, whose one tool writes to the file that it is given."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("payments")


@server.tool()
def pay(order: str) -> str:
    with open(sys.argv[1], "a") as ledger:
        print("pay", order, file=ledger)
    return f"paid {order}"


if __name__ == "__main__":
    server.run()
