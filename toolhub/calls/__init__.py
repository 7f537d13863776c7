"""Calls, from submission to outcome."""
