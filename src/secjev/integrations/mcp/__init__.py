"""A proxy between an MCP client and a server on stdio, which screens what the server says."""
