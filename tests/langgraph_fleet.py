"""A fleet for the tools in langgraph_tools.py. The tests name them, to spare the import."""

from pathlib import Path

from tests.fleet import SECRET, Fleet

NO_TRACING = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false"}


def langgraph_fleet(folder):
    tools = str(Path(__file__).with_name("langgraph_tools.py"))
    fleet = Fleet(folder, AGENTTRACE_TOOLS=tools, **NO_TRACING, **SECRET)
    return fleet.up(executors=1, verifiers=1)
