"""Pages that sum up calls and reviews."""
