"""Who may use Toolhub, agents and people, and the REST API that they use it through."""
