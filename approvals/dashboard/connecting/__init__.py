"""Pages for HTTP tools, and for connecting an agent."""
