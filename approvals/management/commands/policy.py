import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from tqdm import tqdm

from agents.identity.person_actions import known_groups
from approvals import policy_tests, reviewer_shortages
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls import policies
from toolhub.calls.actions import apply_policy
from toolhub.calls.models import Call, PolicyVersion, Registration
from toolhub.display import counted, printable
from toolhub.history import replay
from toolhub.history.backtest import Backtest
from toolhub.history.suggestions.report import Suggestions
from toolhub.policy import starter
from toolhub.policy.errors import PolicyError


class Command(command.Command):
    help = "Apply, export, suggest and backtest the rules."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            apply="Check a policy file and put it in force.",
            starter="Print a policy for coding agents, which lets them read and search inside "
            "their project, and asks for the rest.",
            export="Print the policy that is in force.",
            suggest="Print allow rules, in shadow, that people's past decisions support. "
            "Nothing is applied.",
            backtest="Replay past calls through a policy file, changing nothing. Exits with 1 "
            "if it would let through a call that a person rejected or edited.",
            **policy_tests.HELP,  # `toolhub.cli` runs these, before there are settings.
        )
        parsers["backtest"].add_argument("file", type=Path)
        parsers["apply"].add_argument("file", type=Path)
        parsers["starter"].add_argument("--apply", action="store_true", help="put it in force")
        parsers["starter"].add_argument(
            "--self-approval", action="store_true", help="let people approve their own agents"
        )
        parsers["export"].add_argument("number", nargs="?", type=int, help="an earlier version")

    def run_apply(self, file: Path, **_: Any) -> None:
        with _reading(file) as text:
            self._apply(text, str(file))

    def run_starter(self, apply: bool, self_approval: bool, **_: Any) -> None:
        text = starter.text(self_approval=self_approval)
        if not apply:
            return self.stdout.write(text, ending="")
        current = policies.current_version()
        is_starter = current and current.text in (starter.text(), starter.text(self_approval=True))
        if policies.in_force().policy.rules and not is_starter:
            raise CommandError(
                "This would replace the rules that are in force. Print both, with `toolhub policy "
                "export` and `toolhub policy starter`, and apply one file that has all the rules."
            )
        own = Registration.objects.filter(name__in=starter.allowed_tools(), version__isnull=False)
        if tool := own.first():
            raise CommandError(
                f"Toolhub has a tool of its own named {tool.name}, which these rules would allow "
                "too. Print them with `toolhub policy starter`, and give their rules `agents`."
            )
        return self._apply(text, "the starter policy", replacing=current.id if current else 0)

    def _apply(self, text: str, name: str, replacing: int | None = None) -> None:
        version, is_new = apply_policy.apply_policy(
            text, groups=known_groups(), actor=operator(), replacing=replacing
        )
        policy = policies.in_force().policy
        for warning in reviewer_shortages.warnings_for(policy):
            self.say(f"Warning: {name}, {warning}")
        count = counted(len(policy.rules), "rule")
        self.say(f"{'Applied' if is_new else 'No change from'} version {version.id}: {count}.")

    def run_export(self, number: int | None, **_: Any) -> None:
        version = policies.current_version()
        if number is not None and not (version := PolicyVersion.objects.filter(id=number).first()):
            raise CommandError(f"There is no version {number}.")
        self.stdout.write(version.text if version else policies.EMPTY_TEXT, ending="")

    def run_suggest(self, **_: Any) -> None:
        self.stdout.write(Suggestions(Call.objects.all()).text, ending="")

    def run_backtest(self, file: Path, **_: Any) -> None:
        with _reading(file) as text:
            draft = apply_policy.check_policy(text, groups=known_groups())
        for warning in reviewer_shortages.warnings_for(draft):
            self.say(f"Warning: {file}, {warning}")
        backtest, calls = Backtest(draft), replay.latest()
        # In a log, a bar that is redrawn ten times a second would be most of the text.
        interval = 0.1 if sys.stderr.isatty() else 5
        history, total = replay.oldest_first(calls), calls.count()
        with tqdm(history, "Replaying", total, unit=" calls", mininterval=interval) as bar:
            misses = list(backtest.replay(bar))
        self._print("Rejected or edited by a person, and the draft would let it through:")
        for miss in misses:
            who = f"{miss.tool} by {miss.agent}, {miss.objection}"
            self._print(f"  {miss.id}  {who}; let through by {miss.rules}")
        self._print(f"  {backtest.missed:,} in all" if backtest.missed else "  none")
        self._print_changes(backtest)
        if backtest.missed:
            count = counted(backtest.missed, "call")
            raise CommandError(f"{file} would let through {count} that a person said no to.")

    def _print_changes(self, backtest: Backtest) -> None:
        self._print("")
        for section in backtest.sections:
            self._print(f"{section.title}: {section.count:,}")
            for group in section.groups:
                self._print(f"  {group.count:>7,}  {group.tool}: {group.rules}")
                if group.needed:
                    self._print(f"{'':11}needed {group.needed}")
                    self._print(f"{'':11}would need {group.would_need}")
        self._print(f"Calls in all: {backtest.replayed:,}")

    def _print(self, line: str) -> None:
        self.stdout.write(printable(line))


@contextmanager
def _reading(file: Path) -> Iterator[str]:
    """Yield the file's text, and report any fault found in it with the file's name."""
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
