"""An order that means nothing changes no version of a tool, also across an upgrade."""

import importlib
import random
from datetime import timedelta
from typing import Literal

import pytest
from django.apps import apps

from approvals.granting import Terms
from toolhub import define_tool
from toolhub.calls import sweep
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import ToolVersion, installation
from toolhub.tools import tool as definitions
from toolhub.verification import record as verification

MIGRATION = "toolhub.calls.migrations.0005_sorted_schemas"


def shuffled_schema(seed):
    def mixed(*items):
        return random.Random(f"{seed}{items}").sample(items, len(items))

    choice = {"type": mixed("string", "integer", "null"), "enum": mixed("a", 1, None, "b")}
    either = {"anyOf": mixed(choice, {"type": "array", "items": choice}, {"type": "boolean"})}
    return {
        "type": "object",
        "properties": dict(mixed(("a", either), ("enum", {"$ref": "#/$defs/b"}), ("c", {}))),
        "required": mixed("a", "enum", "c"),
        "dependentRequired": {"a": mixed("enum", "c")},
        "$defs": {"b": choice},
    }


def definition(schema):
    return define_tool(lambda args: None, name="tool", input=schema).definition


def test_any_order_of_a_schemas_sets_gives_one_version():
    assert len({definition(shuffled_schema(seed)).digest for seed in range(20)}) == 1


@pytest.mark.parametrize(
    "part",
    [
        lambda both: {"default": both},
        lambda both: {"default": {"required": both}},
        lambda both: {"enum": [both]},
        lambda both: {"prefixItems": [{"const": one} for one in both]},
        lambda both: {"enum": both, "enumNames": ["Keep", "Delete"]},
        lambda both: {
            "anyOf": [{"const": one} for one in both],
            "items": {"$ref": "#/properties/a/anyOf/0"},
        },
    ],
)
def test_an_order_that_means_something_gives_another(part):
    schemas = [{"type": "object", "properties": {"a": part(list(both))}} for both in ("xy", "yx")]

    assert definition(schemas[0]).behaviour != definition(schemas[1]).behaviour


@define_tool(name="ship")
def ship(to: str, by: Literal["sea", "air"]) -> Literal["sent", "lost"]:
    return "sent"


@define_tool(name="ship")
def ship_reordered(by: Literal["air", "sea"], to: str) -> Literal["lost", "sent"]:
    return "sent"


def submit(hub):
    return hub.submit("ship", {"to": "Oslo", "by": "sea"})


def test_a_reordered_signature_keeps_its_version_and_approvals(hub):
    hub.offer(ship)
    call = hub.decide(submit(hub))

    hub.offer(ship_reordered)
    sweep.follow_tools()

    assert hub.run(call).status == "succeeded"
    assert ToolVersion.objects.filter(name="ship").count() == 1


def test_calls_and_grants_of_the_first_release_outlast_the_upgrade(hub, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(definitions, "in_order", lambda schema: schema)
        hub.offer(ship.bind())
        pending = submit(hub)
        approved = hub.decide(submit(hub), grant=Terms(timedelta(hours=1), uses=5))
    installation._own_definitions.clear()  # As in a process that starts after the upgrade.
    installation._read_definition.cache_clear()

    importlib.import_module(MIGRATION).sort_schemas(apps, None)
    hub.offer(ship_reordered)
    sweep.follow_tools()

    assert catalogue.current("ship").digest == pending.version_id == pending.definition.digest
    calls = approved, hub.decide(pending), submit(hub)
    assert [hub.run(call).status for call in calls] == ["succeeded"] * 3
    assert list(verification.verify())
