"""Pages that search and export the history."""
