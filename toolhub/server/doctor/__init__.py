"""Checking a deployment without changing it."""
