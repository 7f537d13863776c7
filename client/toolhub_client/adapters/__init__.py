"""Toolhub's tools for agent frameworks. Each module needs the extra of its name."""
