"""Measurements of real Toolhub processes. docs/performance.md gives the method."""
