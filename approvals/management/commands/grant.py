from typing import Any

from django.core.management.base import CommandParser

from approvals.granting import revoke_grant
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls.models import Grant


class Command(command.Command):
    help = "List and revoke grants."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            list="List the grants, newest first.",
            revoke="End a grant, also for calls that used it and have not started.",
        )
        parsers["revoke"].add_argument("id", type=int)

    def run_list(self, **_: Any) -> None:
        rows = [
            (
                grant.id,
                grant.state,
                grant.agent.name,
                grant.tool,
                ascii(grant.values) if grant.values else "any",
                f"{grant.used}/{grant.uses}",
                f"{grant.expires_at:%Y-%m-%d %H:%M} UTC",
                grant.granted_by.name,
            )
            for grant in Grant.objects.select_related("agent", "granted_by").order_by("-id")
        ]
        header = ("ID", "STATE", "AGENT", "TOOL", "ARGUMENTS", "USED", "UNTIL", "BY")
        self.table(header, rows, "There are no grants. A reviewer makes one when approving.")

    def run_revoke(self, id: int, **_: Any) -> None:
        revoke_grant(id, actor=operator())
        self.say(f"Revoked grant {id}.")
