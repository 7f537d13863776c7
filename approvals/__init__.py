"""Deciding calls, and the dashboard in which people do it."""
