"""Pages that manage tools, agents and people."""
