import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.core.management.base import CommandParser

from agents.identity import factors, keys
from agents.identity import person_actions as actions
from agents.identity.lockout import lockouts
from agents.identity.names import duration
from agents.management import key_options
from agents.models import Person
from agents.web import link
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls.refusals import Refusal
from toolhub.policy.durations import spell

Generated = TypeVar("Generated", bound=str | None)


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
            unlock="End a lock-out after wrong passwords, and keep the password.",
            disable="End a person's sign-ins, tokens and approvals of unstarted calls.",
            enable="Undo disable, and print a new password.",
            link="Say which of the identity provider's users a person is.",
            unlink="Undo link, and end the sign-ins that came of it.",
            sign_in_link="Print a link that signs a person in once, even with passwords off.",
            require_factor="Make a person use a second factor.",
            reset_factors="Remove a person's second factors, and end their sign-ins.",
        )
        for name in parsers.keys() - {"list"}:
            parsers[name].add_argument("name")
        for name in ("add", "change"):
            add = parsers[name].add_argument
            add("--role", action="append", required=name == "add", help="reviewer, auditor, admin")
            add("--group", action="append", help="a group of reviewers, such as finance")
            add("--email")
        parsers["link"].add_argument(
            "id", help="their `oid` in Entra ID, and elsewhere their `sub`"
        )
        parsers["require_factor"].add_argument("--off", action="store_true", help="undo that")
        key_options.add_lifetime(parsers["token"])
        key_options.add_expiry(parsers["expire"])
        for name in ("add", "reset_password", "enable"):
            parsers[name].add_argument(
                "--password-stdin",
                action="store_true",
                help="read the password from standard input instead of generating one",
            )

    def run_add(self, name: str, role: list[str], password_stdin: bool, **options: Any) -> None:
        with self._password(password_stdin, actions.first_password()) as password:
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
        people = Person.objects.order_by("name")
        locked = lockouts(people)
        rows = [
            (
                person.name,
                "disabled" if not person.is_active else "locked" if person in locked else "active",
                ",".join(person.roles),
                ",".join(person.groups),
                person.email,
            )
            for person in people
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
        self.say(f"The token {keys.describe_end(left)}.")

    def run_reset_password(self, name: str, password_stdin: bool, **_: Any) -> None:
        with self._password(password_stdin, actions.new_password()) as password:
            actions.reset_password(actions.find_person(name), password, actor=operator())
            self.say(f"Reset the password of {name}.")

    def run_unlock(self, name: str, **_: Any) -> None:
        actions.unlock_person(actions.find_person(name), actor=operator())
        self.say(f"Unlocked {name}.")

    def run_disable(self, name: str, **_: Any) -> None:
        actions.disable_person(actions.find_person(name), actor=operator())
        self.say(f"Disabled {name}.")

    def run_enable(self, name: str, password_stdin: bool, **_: Any) -> None:
        person = actions.find_person(name)
        with self._password(password_stdin, actions.first_password(person)) as password:
            actions.enable_person(person, password, actor=operator())
            self.say(f"Enabled {name}.")

    def run_link(self, name: str, id: str, **_: Any) -> None:
        if not id.strip():
            raise Refusal("Give the person's id at the identity provider.")
        actions.link_person(actions.find_person(name), id, actor=operator())
        self.say(f"Linked {name}.")

    def run_unlink(self, name: str, **_: Any) -> None:
        actions.link_person(actions.find_person(name), "", actor=operator())
        self.say(f"Unlinked {name}.")

    def run_sign_in_link(self, name: str, **_: Any) -> None:
        secret = actions.issue_sign_in_link(actions.find_person(name), actor=operator())
        self.say(f"The link works once, within {spell(actions.LINK_LIFETIME)}.")
        self.stdout.write(link(f"/login/link?key={secret}"))

    def run_require_factor(self, name: str, off: bool, **_: Any) -> None:
        factors.require(actions.find_person(name), not off, actor=operator())
        self.say(f"A second factor is now {'optional' if off else 'required'} for {name}.")

    def run_reset_factors(self, name: str, **_: Any) -> None:
        factors.reset(actions.find_person(name), actor=operator())
        self.say(f"Removed the second factors of {name}.")

    @contextmanager
    def _password(self, from_stdin: bool, generated: Generated) -> Iterator[str | Generated]:
        """Yield the password to set. A generated one is printed once it has been set."""
        if from_stdin:
            try:
                typed = sys.stdin.buffer.readline().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise Refusal("The password on standard input is not UTF-8 text.") from None
            yield typed.rstrip("\r\n")
            return
        yield generated
        if generated:
            self.say("The password is shown only this once.")
            self.stdout.write(str(generated))
