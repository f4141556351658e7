"""The MCP server. Like the command line, it is a client of the API."""
