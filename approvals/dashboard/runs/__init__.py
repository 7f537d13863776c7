"""Pages for runs of built-in agents."""
