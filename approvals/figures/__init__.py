"""Sums of finished calls, which the overview, review quality and /metrics read."""
