import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from tqdm import tqdm

from agents.person_actions import known_groups
from approvals import staffing
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls import applying, past, policies
from toolhub.calls.backtest import Backtest
from toolhub.calls.models import PolicyVersion
from toolhub.policy.parsing import PolicyError


class Command(command.Command):
    help = "Apply, export and backtest the rules."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            apply="Check a policy file and put it in force.",
            export="Print the policy that is in force.",
            backtest="Replay past calls through a policy file, changing nothing. Exits with 1 "
            "if it would let through a call that a person rejected or edited.",
        )
        parsers["backtest"].add_argument("file", type=Path)
        parsers["apply"].add_argument("file", type=Path)
        parsers["export"].add_argument("number", nargs="?", type=int, help="an earlier version")

    def run_apply(self, file: Path, **_: Any) -> None:
        with _reading(file) as text:
            version, is_new = applying.apply_policy(text, groups=known_groups(), actor=operator())
        policy = policies.in_force().policy
        for warning in staffing.warnings_for(policy):
            self.say(f"Warning: {file}, {warning}")
        count = f"{len(policy.rules):,} rule{'s' * (len(policy.rules) != 1)}"
        self.say(f"{'Applied' if is_new else 'No change from'} version {version.id}: {count}.")

    def run_export(self, number: int | None, **_: Any) -> None:
        version = policies.current_version()
        if number is not None and not (version := PolicyVersion.objects.filter(id=number).first()):
            raise CommandError(f"There is no version {number}.")
        self.stdout.write(version.text if version else policies.EMPTY_TEXT, ending="")

    def run_backtest(self, file: Path, **_: Any) -> None:
        with _reading(file) as text:
            draft = applying.check_policy(text, groups=known_groups())
        for warning in staffing.warnings_for(draft):
            self.say(f"Warning: {file}, {warning}")
        backtest, calls = Backtest(draft), past.latest()
        # In a log, a bar that is redrawn ten times a second would be most of the text.
        interval = 0.1 if sys.stderr.isatty() else 5
        history, total = past.oldest_first(calls), calls.count()
        with tqdm(history, "Replaying", total, unit=" calls", mininterval=interval) as bar:
            misses = list(backtest.replay(bar))
        self._print("Rejected or edited by a person, and the draft would let it through:")
        for miss in misses:
            who = f"{miss.tool} by {miss.agent}, {miss.objection}"
            self._print(f"  {miss.id}  {who}; let through by {miss.rules}")
        self._print(f"  {backtest.missed:,} in all" if backtest.missed else "  none")
        self._print_changes(backtest)
        if backtest.missed:
            count = f"{backtest.missed:,} call{'s' * (backtest.missed != 1)}"
            raise CommandError(f"{file} would let through {count} that a person said no to.")

    def _print_changes(self, backtest: Backtest) -> None:
        self._print("")
        for section in backtest.sections:
            self._print(f"{section.title}: {section.count:,}")
            for group in section.groups:
                self._print(f"  {group.count:>7,}  {group.tool}: {group.rules}")
        self._print(f"Calls in all: {backtest.replayed:,}")

    def _print(self, line: str) -> None:
        self.stdout.write(line if line.isprintable() else ascii(line)[1:-1])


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
        raise CommandError(f"{file}, {error}\nNothing was changed.") from None
