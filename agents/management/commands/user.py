import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management.base import CommandParser

from agents import keys
from agents import person_actions as actions
from agents.management import key_options
from agents.models import Person
from agents.names import duration
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls.refusals import Refusal


class Command(command.Command):
    help = "Add and manage people: reviewers, auditors and admins."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            add="Add a person and print a generated password.",
            list="List the people.",
            change="Replace a person's roles, groups or mail address.",
            token="Print a new API token for a person.",
            tokens="List a person's tokens, and when each was last used.",
            expire="End one token, now or after a time.",
            reset_password="Print a new password, and end sign-ins and any lock-out.",
            disable="End a person's sign-ins, tokens and open votes.",
            enable="Undo disable, and print a new password.",
        )
        for name in parsers.keys() - {"list"}:
            parsers[name].add_argument("name")
        for name in ("add", "change"):
            add = parsers[name].add_argument
            add("--role", action="append", required=name == "add", help="reviewer, auditor, admin")
            add("--group", action="append", help="a group of reviewers, such as finance")
            add("--email")
        key_options.add_lifetime(parsers["token"])
        key_options.add_expiry(parsers["expire"])
        for name in ("add", "reset_password", "enable"):
            parsers[name].add_argument(
                "--password-stdin",
                action="store_true",
                help="read the password from standard input instead of generating one",
            )

    def run_add(self, name: str, role: list[str], password_stdin: bool, **options: Any) -> None:
        with self._password(password_stdin) as password:
            person = actions.add_person(
                name,
                password,
                roles=role,
                groups=options["group"] or [],
                email=options["email"] or "",
                actor=operator(),
            )
            self.say(f"Added {person.name} as {' and '.join(person.roles)}.")

    def run_list(self, **_: Any) -> None:
        rows = [
            (
                person.name,
                "active" if person.is_active else "disabled",
                ",".join(person.roles),
                ",".join(person.groups),
                person.email,
            )
            for person in Person.objects.order_by("name")
        ]
        empty = "There is nobody yet. Add someone: toolhub user add NAME --role reviewer"
        self.table(("NAME", "STATE", "ROLES", "GROUPS", "EMAIL"), rows, empty)

    def run_change(self, name: str, **options: Any) -> None:
        person = actions.find_person(name)
        actions.change_person(
            person,
            roles=options["role"] or person.roles,
            groups=options["group"] or person.groups,
            email=person.email if options["email"] is None else options["email"],
            actor=operator(),
        )
        self.say(f"Changed {person.name}.")

    def run_token(self, name: str, expires_in: str | None, **_: Any) -> None:
        person = actions.find_person(name)
        token = actions.issue_token(person, lifetime=duration(expires_in), actor=operator())
        self.say("The token is shown only this once.")
        self.stdout.write(token)

    def run_tokens(self, name: str, **_: Any) -> None:
        key_options.show(self, actions.find_person(name))

    def run_expire(self, name: str, key: str, after: str | None, **_: Any) -> None:
        left = duration(after)
        actions.expire_token(actions.find_person(name), key, after=left, actor=operator())
        self.say(f"The token {keys.fate(left)}.")

    def run_reset_password(self, name: str, password_stdin: bool, **_: Any) -> None:
        with self._password(password_stdin) as password:
            actions.reset_password(actions.find_person(name), password, actor=operator())
            self.say(f"Reset the password of {name}.")

    def run_disable(self, name: str, **_: Any) -> None:
        actions.disable_person(actions.find_person(name), actor=operator())
        self.say(f"Disabled {name}.")

    def run_enable(self, name: str, password_stdin: bool, **_: Any) -> None:
        with self._password(password_stdin) as password:
            actions.enable_person(actions.find_person(name), password, actor=operator())
            self.say(f"Enabled {name}.")

    @contextmanager
    def _password(self, from_stdin: bool) -> Iterator[str]:
        """The password to set. A generated one is printed once it has been set."""
        if from_stdin:
            try:
                typed = sys.stdin.buffer.readline().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise Refusal("The password on standard input is not UTF-8 text.") from None
            yield typed.rstrip("\r\n")
            return
        password = actions.new_password()
        yield password
        self.say("The password is shown only this once.")
        self.stdout.write(password)
