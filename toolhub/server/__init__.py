"""The processes: the HTTP server with its sweep, and the worker with its keeper."""
