"""An MCP server over stdio. Its one tool writes to the ledger that it is given."""

import json
import sys

SHIP = {"name": "ship", "inputSchema": {"type": "object", "properties": {"order": {}}}}


def answer(method, params):
    if method == "initialize":
        server = {"serverInfo": {"name": "depot", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": server | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        return {"result": {"tools": [SHIP]}}
    if method == "tools/call":
        with open(sys.argv[1], "a") as ledger:
            print("ship", params["arguments"]["order"], file=ledger)
        return {"result": {"content": [{"type": "text", "text": "shipped"}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
