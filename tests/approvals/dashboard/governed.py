"""Policies, people and a previewed tool, for the tests of the dashboard."""

import html
import re

import yaml
from django.apps import apps
from django.db import connection
from django.test import Client

from agents.identity.person_actions import known_groups
from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.calls.actions.apply_policy import apply_policy


def ask(hub, **rule):
    """Apply a policy of one rule, `large`, which holds refunds over 100."""
    rule = {"name": "large", "when": "args.amount > 100", "effect": "ask", **rule}
    text = yaml.safe_dump({"rules": [{"tools": ["refund"], **rule}]})
    apply_policy(text, groups=["finance", "leads"], actor=OPERATOR)


def member(hub, name, *groups, roles=("reviewer",)):
    client = Client()
    client.person = hub.add_person(name, *roles, groups=groups)
    client.force_login(client.person)
    return client


def large_refund(hub, **request):
    return hub.submit(arguments={"order_id": "A-1", "amount": 500}, **request)


def offer_previewed(hub, preview):
    @define_tool(preview=lambda args, ctx: preview())
    def previewed(label: str = "x") -> None:
        """Do what the preview says."""
        hub.ran.append(label)

    hub.offer(previewed)


def hidden(markup):
    """The hidden fields of a page's forms."""
    pairs = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', markup)
    return {name: html.unescape(value) for name, value in pairs}


def rules(*lines):
    return "rules:\n" + "".join(f"  - {{{line}}}\n" for line in lines)


def apply(text):
    return apply_policy(text, groups=known_groups(), actor=OPERATOR)[0]


def refund(hub, amount, **details):
    return hub.submit(arguments={"order_id": "A-1", "amount": amount}, **details)


def every_row():
    tables = connection.introspection.table_names()  # The models of sign-on have none.
    stored = (model for model in apps.get_models() if model._meta.db_table in tables)
    return {model: list(model._base_manager.order_by("pk").values()) for model in stored}
