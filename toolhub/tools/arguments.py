"""The one parser for arguments, whatever route they came by."""

from dataclasses import dataclass, field
from typing import Any

from toolhub.tools import jsontext
from toolhub.tools.errors import Fault, InvalidArguments, ToolError
from toolhub.tools.freezing import freeze
from toolhub.tools.inputs import Input
from toolhub.tools.masking import Scrubber, mask
from toolhub.tools.repair import repair


class ArgumentsChanged(Exception):
    """Validating the arguments again does not give the value that was frozen."""


@dataclass(frozen=True)
class Arguments:
    value: Any = field(repr=False)
    """What the tool and its hooks receive: a model, or a dict."""
    submitted: dict[str, Any] = field(repr=False)
    """What was sent, after repairs and before validators."""
    frozen: dict[str, Any] = field(repr=False)
    """The value as JSON, defaults included and secrets revealed."""
    shown: dict[str, Any]
    """The frozen value with secrets masked."""
    secrets: list[str] = field(repr=False)
    repairs: list[Fault]


def parse(input: Input, raw: Any, max_depth: int = jsontext.DEFAULT_MAX_DEPTH) -> Arguments:
    """Repair, validate and freeze what a model sent, or raise `InvalidArguments`."""
    repaired = repair(
        raw, input.schema, fill_defaults=not input.fills_defaults, max_depth=max_depth
    )
    if repaired.faults:
        raise InvalidArguments(repaired.faults)
    _, sent_secrets = mask(repaired.value, repaired.secret_paths)
    value = _validate(input, repaired.value, sent_secrets)
    secret_paths = list(repaired.secret_paths)
    frozen = freeze(value, secret_paths)
    if found := next(jsontext.faults(frozen, max_depth), None):
        raise InvalidArguments([found])
    shown, secrets = mask(frozen, secret_paths)
    return Arguments(
        value, repaired.value, frozen, shown, [*secrets, *sent_secrets], repaired.repairs
    )


def _validate(input: Input, data: dict[str, Any], secrets: list[str]) -> Any:
    try:
        return input.validate(data)
    except InvalidArguments as error:
        faults = error.faults
    except ToolError as error:
        faults = [Fault((), str(error))]
    except Exception as error:
        faults = [Fault((), f"the tool's own validator failed with {type(error).__name__}")]
    # A validator's message is its author's text, and may quote the value.
    scrub = Scrubber(secrets)
    raise InvalidArguments(Fault(one.path, scrub(jsontext.storable(one.message))) for one in faults)


def rebuild(
    input: Input, submitted: dict[str, Any], frozen: dict[str, Any], max_depth: int
) -> Arguments:
    """The arguments again, in another process: exactly the frozen value, or `ArgumentsChanged`.

    It starts from what was submitted, since validating the frozen value would apply each
    validator twice.
    """
    try:
        again = parse(input, submitted, max_depth)
        if not _same(again.frozen, frozen):
            again = parse(input, _pin_defaults(submitted, frozen, again.frozen), max_depth)
    except InvalidArguments as error:
        raise ArgumentsChanged(f"they are no longer valid ({error})") from None
    changed = [
        name
        for name in {**frozen, **again.frozen}
        if name not in frozen
        or name not in again.frozen
        or not _same(frozen[name], again.frozen[name])
    ]
    if changed:
        raise ArgumentsChanged(f"a validator gave another value for {', '.join(changed)}")
    return again


def _pin_defaults(submitted: Any, frozen: Any, fresh: Any) -> Any:
    """Fill in each default that came out differently this time, such as a new UUID."""
    if all(isinstance(one, dict) for one in (submitted, frozen, fresh)):
        pinned = dict(submitted)
        for name, value in frozen.items():
            if name in submitted:
                pinned[name] = _pin_defaults(submitted[name], value, fresh.get(name))
            elif not _same(value, fresh.get(name)):
                pinned[name] = value
        return pinned
    if all(isinstance(one, list) and len(one) == len(submitted) for one in (submitted, frozen)):
        fresh = fresh if isinstance(fresh, list) and len(fresh) == len(frozen) else frozen
        return [_pin_defaults(*three) for three in zip(submitted, frozen, fresh, strict=True)]
    return submitted


def _same(one: Any, other: Any) -> bool:
    """Equality as JSON: Python's own takes `True` for 1."""
    return jsontext.canonical(one) == jsontext.canonical(other)
