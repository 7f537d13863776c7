"""Tools that live elsewhere: on MCP servers, and behind HTTP addresses."""
