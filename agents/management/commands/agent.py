from typing import Any

from django.core.management.base import CommandParser

from agents.identity import agent_actions as actions
from agents.identity import keys
from agents.identity.names import duration
from agents.identity.person_actions import find_person
from agents.management import key_options
from agents.models import Agent
from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls.models import Registration


class Command(command.Command):
    help = "Add and manage agents and their keys."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            add="Add an agent and print its key.",
            list="List the agents.",
            rotate="Print a new key, and end the agent's others.",
            keys="List an agent's keys, and when each was last used.",
            expire="End one key, now or after a time.",
            hold="Set how long /mcp waits for a call before it answers that it is under way.",
            allow="Replace the patterns of the tools that an agent may call.",
            runs_tools="Say whether an agent may declare tools and run them itself.",
            owner="Set or clear the person who owns an agent, and so cannot approve its calls.",
            team="Set or clear the group that alone sees an agent's calls, past ones too.",
            disable="Refuse an agent's key, and deny its calls that have not started.",
            enable="Undo disable.",
        )
        for name in parsers.keys() - {"list"}:
            parsers[name].add_argument("name")
        pattern = "a tool's name or a glob, such as 'refund_*' or '*'"
        parsers["add"].add_argument(
            "--allow", action="append", required=True, metavar="PATTERN", help=pattern
        )
        parsers["allow"].add_argument("allow", nargs="+", metavar="PATTERN", help=pattern)
        parsers["add"].add_argument("--owner", metavar="PERSON", help="cannot approve its calls")
        parsers["add"].add_argument(
            "--runs-tools", action="store_true", help="may declare tools and run them itself"
        )
        parsers["add"].add_argument(
            "--team", default="", metavar="GROUP", help="the group that sees and decides its calls"
        )
        parsers["team"].add_argument("team", nargs="?", default="", metavar="GROUP")
        parsers["runs_tools"].add_argument("answer", choices=["yes", "no"], type=str.lower)
        parsers["owner"].add_argument("owner", nargs="?", metavar="PERSON")
        parsers["hold"].add_argument("seconds", type=int)
        parsers["rotate"].add_argument(
            "--overlap", metavar="DURATION", help="how long the old keys still work, such as 1h"
        )
        key_options.add_lifetime(parsers["add"], parsers["rotate"])
        key_options.add_expiry(parsers["expire"])

    def run_add(self, name: str, allow: list[str], owner: str | None, **options: Any) -> None:
        person, lifetime = find_person(owner) if owner else None, duration(options["expires_in"])
        agent, key = actions.add_agent(
            name,
            allow,
            owner=person,
            team=options["team"],
            runs_tools=options["runs_tools"],
            lifetime=lifetime,
            actor=operator(),
        )
        self._warn_if_idle(agent)
        self._warn_of_team(agent)
        self.say(f"Added the agent {agent.name}. Its key is shown only this once.")
        self.stdout.write(key)

    def run_list(self, **_: Any) -> None:
        has_teams = Agent.objects.exclude(team="").exists()
        rows = [
            (
                agent.name,
                "active" if agent.is_active else "disabled",
                agent.owner or "",
                *([agent.team] if has_teams else []),
                ", ".join(agent.allow) + (" (runs tools itself)" if agent.runs_tools else ""),
            )
            for agent in Agent.objects.select_related("owner").order_by("name")
        ]
        empty = "There are no agents. Add one: toolhub agent add NAME --allow '*'"
        columns = "NAME", "STATE", "OWNER", *(["TEAM"] if has_teams else []), "ALLOWED TOOLS"
        self.table(columns, rows, empty)

    def run_rotate(self, name: str, overlap: str | None, expires_in: str | None, **_: Any) -> None:
        agent, both = actions.find_agent(name), duration(overlap)
        key = actions.rotate_key(
            agent, overlap=both, lifetime=duration(expires_in), actor=operator()
        )
        self.say(f"The old key {keys.describe_end(both)}. The new one is shown only this once.")
        self.stdout.write(key)

    def run_keys(self, name: str, **_: Any) -> None:
        key_options.show(self, actions.find_agent(name))

    def run_expire(self, name: str, key: str, after: str | None, **_: Any) -> None:
        left = duration(after)
        actions.expire_key(actions.find_agent(name), key, after=left, actor=operator())
        self.say(f"The key {keys.describe_end(left)}.")

    def run_hold(self, name: str, seconds: int, **_: Any) -> None:
        actions.set_hold(actions.find_agent(name), seconds, actor=operator())
        self.say(f"/mcp holds a reply to {name} for up to {seconds} s.")

    def run_allow(self, name: str, allow: list[str], **_: Any) -> None:
        agent = actions.find_agent(name)
        actions.set_allowed(agent, allow, actor=operator())
        self._warn_if_idle(agent)
        self.say(f"{agent.name} may call: {', '.join(agent.allow)}")

    def run_runs_tools(self, name: str, answer: str, **_: Any) -> None:
        actions.set_runs_tools(actions.find_agent(name), answer == "yes", actor=operator())
        self.say(f"{name} {'may' if answer == 'yes' else 'may not'} run tools itself.")

    def run_owner(self, name: str, owner: str | None, **_: Any) -> None:
        person = find_person(owner) if owner else None
        actions.set_owner(actions.find_agent(name), person, actor=operator())
        self.say(f"{name} is owned by {person or 'nobody'}.")

    def run_team(self, name: str, team: str, **_: Any) -> None:
        agent = actions.find_agent(name)
        actions.set_team(agent, team, actor=operator())
        self._warn_of_team(agent)
        if agent.team:
            self.say(f"{agent.name} belongs to the team {agent.team}, with all of its past calls.")
        else:
            self.say(f"{agent.name} has no team, so everyone sees its calls, past ones too.")

    def run_disable(self, name: str, **_: Any) -> None:
        actions.set_active(actions.find_agent(name), False, actor=operator())
        self.say(f"Disabled {name}.")

    def run_enable(self, name: str, **_: Any) -> None:
        actions.set_active(actions.find_agent(name), True, actor=operator())
        self.say(f"Enabled {name}.")

    def _warn_of_team(self, agent: Agent) -> None:
        if warning := actions.team_warning(agent.team):
            self.say(f"Warning: {warning}")

    def _warn_if_idle(self, agent: Agent) -> None:
        tools = Registration.objects.exclude(version=None).values_list("name", flat=True)
        if tools and not agent.runs_tools and not any(map(agent.may_call, tools)):
            self.say("Warning: these patterns match none of the tools that are registered now.")
