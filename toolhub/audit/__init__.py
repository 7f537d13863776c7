"""The record: hash-chained events."""
