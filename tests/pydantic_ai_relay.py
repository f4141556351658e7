"""A tool that lends its task to the test, whose agents cannot be sent to another process."""

from multiprocessing.connection import Client

from agenttrace import Context, tool


@tool(effect="idempotent")
def relay(ctx: Context, port: int, key: str):
    with Client(("127.0.0.1", port), authkey=key.encode()) as test:
        test.send(ctx._call)
        while request := test.recv():
            test.send(ctx._ask(request))
    raise RuntimeError("The test may recover it.")
