from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub import command
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.verification import verify


class Command(command.Command):
    help = "Verify the record."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_actions(parser, verify="Check every chain of events; name the first break.")

    def run_verify(self, **_: Any) -> None:
        try:
            checked = sum(verify())
        except BrokenRecord as error:
            raise CommandError(f"The record is broken. {error}.") from None
        self.stdout.write(f"The record is intact: {checked:,} events.")
