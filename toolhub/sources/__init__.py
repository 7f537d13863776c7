"""Offer tools that run elsewhere: on MCP servers, behind HTTP addresses and in OpenAPI APIs."""
