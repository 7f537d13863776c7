"""Pages for MCP sources and their held tools."""
