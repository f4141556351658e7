"""An agent on the official MCP client, which knows only a run's id. It can be told to hang."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connected(way):
    if "url" in way:
        headers = {"Authorization": f"Bearer {way['token']}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
            Client(streamable_http_client(way["url"], http_client=http)) as client,
        ):
            yield client
    else:
        async with Client(StdioServerParameters(**way)) as client:
            yield client


async def work(way, run, name, hang_at):
    async with connected(way) as client:

        async def call(tool, **arguments):
            answer = await client.call_tool(tool, arguments)
            assert not answer.is_error, answer.content
            return answer.structured_content

        assert "Goal: " in (await call("brief", run=run))["result"]
        while (got := await call("claim", run=run, agent=name, wait=45))["claim"]:
            claim, folder = got["claim"], Path(got["cwd"])
            for step in range(got["checkpoint"] or 0, 2):
                key = f"{got['task']}-{step}"
                if (await call("once_begin", claim=claim, key=key))["run"]:
                    with (folder / "ledger").open("a") as ledger:
                        print(key, file=ledger)
                    await call("once_end", claim=claim, key=key)
                if key == hang_at:
                    (folder / "pid").write_text(str(os.getpid()))
                    await asyncio.sleep(600)
                await call("save", claim=claim, checkpoint=step + 1)
            assert (await call("submit", claim=claim))["verified"]


if __name__ == "__main__":
    asyncio.run(work(json.loads(sys.argv[1]), *sys.argv[2:]))
