"""Real parts for tests: services, Toolhub's own processes, and a browser."""
