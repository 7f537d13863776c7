"""This package holds the pages on which people sign in, and confirm who they are."""
