"""This package is the Celery worker: a parent, and the processes that it forks to run calls."""
