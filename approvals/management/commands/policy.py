from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from agents.person_actions import known_groups
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls import applying, policies
from toolhub.calls.models import PolicyVersion
from toolhub.policy.parsing import PolicyError


class Command(command.Command):
    help = "Apply and export the rules."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            apply="Check a policy file and put it in force.",
            export="Print the policy that is in force.",
        )
        parsers["apply"].add_argument("file", type=Path)
        parsers["export"].add_argument("number", nargs="?", type=int, help="an earlier version")

    def run_apply(self, file: Path, **_: Any) -> None:
        with _reading(file) as text:
            version, is_new = applying.apply_policy(text, groups=known_groups(), actor=operator())
        policy = policies.in_force().policy
        for warning in applying.warnings_for(policy):
            self.say(f"Warning: {file}, {warning}")
        count = f"{len(policy.rules):,} rule{'s' * (len(policy.rules) != 1)}"
        self.say(f"{'Applied' if is_new else 'No change from'} version {version.id}: {count}.")

    def run_export(self, number: int | None, **_: Any) -> None:
        version = policies.current_version()
        if number is not None and not (version := PolicyVersion.objects.filter(id=number).first()):
            raise CommandError(f"There is no version {number}.")
        self.stdout.write(version.text if version else policies.EMPTY_TEXT, ending="")


@contextmanager
def _reading(file: Path) -> Iterator[str]:
    """The file's text. A fault found in it is reported with the file's name."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CommandError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        yield text
    except PolicyError as error:
        raise CommandError(f"{file}, {error} Nothing was changed.") from None
