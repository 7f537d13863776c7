"""Toolhub as an MCP server. `toolhub.server.mcp` carries its requests, and does the waiting."""
