"""This package has the REST routes, in one module for each kind of thing."""
