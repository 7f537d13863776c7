from django.core.management.commands import flush

from toolhub.ops import refused_commands


class Command(refused_commands.Command, flush.Command):
    """Refuses on the command line, but still works for Django's test runner."""
