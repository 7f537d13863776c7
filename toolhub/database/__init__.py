"""What Toolhub adds to Django's two database backends, for speed under load."""
