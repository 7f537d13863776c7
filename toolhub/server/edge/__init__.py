"""This package runs on the event loop: it reads requests, lends them threads, and waits."""
