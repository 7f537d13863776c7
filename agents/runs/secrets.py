"""Finding the secrets in a model's calls, even in those that will be refused as invalid."""

from django.conf import settings

from agents.runs.exchange import ToolCall
from agents.runs.models import Kind, Run
from toolhub.calls import catalogue, duplicates
from toolhub.tools.definition import NAME
from toolhub.tools.masking import Scrubber, mask
from toolhub.tools.repair import repair
from toolhub.tools.schemas import holds_secret


def secrets_in(call: ToolCall) -> list[str] | None:
    """None if the call's tool takes no secrets, so that its arguments can be shown as written."""
    definition = catalogue.current(call["tool"]) if NAME.fullmatch(call["tool"]) else None
    if definition is None:
        return []  # It may be a misspelling of a tool that does.
    schema = definition.input_schema
    if not holds_secret(schema, schema):
        return None
    sent = repair(call["arguments"], schema, fill_defaults=False, max_depth=settings.MAX_NESTING)
    _, in_place = mask(sent.value, sent.secret_paths)
    # A secret under a misspelt name is a secret all the same.
    astray = [fault.path for fault in sent.faults if fault.path]
    return in_place + mask(duplicates.as_sent(call["arguments"]), astray)[1]


def scrubber_of(run: Run) -> Scrubber:
    return Scrubber(run.read(Kind.SECRETS) or [])
