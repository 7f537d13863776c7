"""Refuse those commands of Django and its apps that would go around Toolhub's own.

Django finds a command by its file's name, so each has a file in this app's `management/commands/`.
That takes its place under `django-admin` as well.
"""

import sys

from django.core.management.base import BaseCommand

_OFF_THE_RECORD = "It would make a change that is not on the record."
_UNLOCK = "A lock-out ends by itself, or with `toolhub user unlock NAME`."

REMEDIES = {
    "runserver": "Use `toolhub serve` instead.",
    "createsuperuser": "Use `toolhub user add NAME --role admin` instead.",
    "changepassword": "Use `toolhub user reset-password NAME` instead.",
    "loaddata": f"{_OFF_THE_RECORD} Use `toolhub backup` and `toolhub restore` instead.",
    "flush": f"{_OFF_THE_RECORD} Use `toolhub audit erase`, or start on a new database.",
    **{
        f"axes_reset{which}": f"{_OFF_THE_RECORD} {_UNLOCK}"
        for which in ("", "_ip", "_username", "_ip_username")
    },
}


class Command(BaseCommand):
    help = "Toolhub does not allow this command."

    def run_from_argv(self, argv: list[str]) -> None:
        sys.exit(REMEDIES[argv[1]])
