"""Applying the `updated_input` of a tool's permission check."""

import dataclasses
from typing import Any

from toolhub.tools.arguments import Arguments, changed_fields, parse, parse_towards
from toolhub.tools.errors import Fault, InvalidArguments
from toolhub.tools.freezing import freeze
from toolhub.tools.inputs import Input
from toolhub.tools.jsontext import canonical, same


def updated(input: Input, before: Arguments, update: Any, max_depth: int) -> Arguments:
    """The arguments that replace `before`, validated and frozen; or `InvalidArguments`."""
    try:
        wanted = freeze(update, [])
    except Exception as error:
        raise InvalidArguments([Fault((), f"they are not JSON ({type(error).__name__})")]) from None
    sent = _as_submitted(wanted, before.frozen, before.submitted)
    after = parse(input, sent, max_depth)
    if isinstance(wanted, dict):
        after = parse_towards(input, after.submitted, wanted, max_depth)
    changes = [
        Fault((name,), "was changed by the tool's permission check")
        for name in changed_fields(before.frozen, after.frozen)
    ]
    repairs, secrets = [*before.repairs, *changes], [*before.secrets, *after.secrets]
    return dataclasses.replace(after, repairs=repairs, secrets=secrets)


def _as_submitted(wanted: Any, frozen: Any, submitted: Any) -> Any:
    """Put what was submitted wherever the hook changed nothing, so no validator applies twice."""
    if same(wanted, frozen):
        return submitted
    three = wanted, frozen, submitted
    if all(isinstance(one, dict) for one in three):
        return {
            name: _as_submitted(value, frozen[name], submitted[name])
            if name in frozen and name in submitted
            else value
            for name, value in wanted.items()
            if name in submitted or name not in frozen or not same(value, frozen[name])
        }
    if all(isinstance(one, list) for one in three) and len(frozen) == len(submitted):
        kept = dict(zip(map(canonical, frozen), submitted, strict=True))
        if len(wanted) == len(frozen):
            changed = [_as_submitted(*items) for items in zip(*three, strict=True)]
        else:
            changed = wanted
        return [kept.get(canonical(a), b) for a, b in zip(wanted, changed, strict=True)]
    return wanted
