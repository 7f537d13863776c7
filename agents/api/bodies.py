"""Reading requests: strict JSON, whatever the `Content-Type`, into a pydantic model."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from django.conf import settings
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from rest_framework.request import Request

from agents.api.problems import InvalidRequest, MalformedBody
from toolhub.tools import jsontext
from toolhub.tools.errors import Fault

MAX_WAIT_SECONDS = 60
MAX_TEXT_CHARACTERS = 10_000
MAX_CONTEXT_CHARACTERS = 16 * 1024
MAX_KEY_CHARACTERS = 255


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def folded(value: Any) -> Any:
    """A keyword, whatever its letter case."""
    return value.strip().lower() if isinstance(value, str) else value


def _small(context: dict[str, Any]) -> dict[str, Any]:
    if len(jsontext.dumps(context)) > MAX_CONTEXT_CHARACTERS:
        raise ValueError(f"it exceeds the limit of {MAX_CONTEXT_CHARACTERS:,} characters of JSON")
    return context


Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
Context = Annotated[dict[str, Any], AfterValidator(_small)]
Parsed = TypeVar("Parsed", bound=Body)


class Submission(Body):
    reason: Text | None = Field(None, description="Why the agent wants this. Reviewers see it.")
    context: Context | None = Field(
        None, description="A small object, such as `{on_behalf_of, conversation_id, url}`."
    )


class CallBody(Submission):
    tool: str
    arguments: Any = Field(None, description="An object, or the JSON text that a model gave.")


def read_body(request: Request, model: type[Parsed]) -> Parsed:
    try:
        sent = jsontext.loads(request.body)
    except jsontext.TooDeep:
        limit = f"the body exceeds the nesting limit of {settings.MAX_NESTING} levels"
        raise InvalidRequest([Fault((), limit)]) from None
    except jsontext.MalformedJSON as error:
        cause = error if request.body.strip() else "it is empty"
        raise MalformedBody(f"The body is not valid JSON: {cause}.") from None
    if not isinstance(sent, dict):
        raise InvalidRequest([Fault((), "the body must be a JSON object")])
    if fault := next(_envelope_faults(sent), None):
        raise InvalidRequest([fault])
    try:
        return model.model_validate(sent)
    except ValidationError as error:
        raise InvalidRequest(_explained(error, model)) from None


def _envelope_faults(sent: dict[str, Any]) -> Iterator[Fault]:
    """Faults everywhere but in arguments and in a batch's calls, which are checked on their own."""
    yield from jsontext.key_faults(sent)
    for name, value in sent.items():
        if name not in ("arguments", "calls", "tool_calls"):
            yield from jsontext.faults(value, settings.MAX_NESTING + 1, (name,))


def _explained(error: ValidationError, model: type[Body]) -> Iterator[Fault]:
    for one in error.errors(include_input=False):
        message = one["msg"]
        if one["type"] == "extra_forbidden" and len(one["loc"]) == 1:
            message = f"unknown field; the fields are: {', '.join(model.model_fields)}"
        yield Fault(one["loc"], message)


def number_parameter(request: Request, name: str, *, default: float, most: float) -> float:
    """A number from the query string. One above `most` counts as `most`."""
    text = request.query_params.get(name, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InvalidRequest([Fault((name,), f"must be a number from 0 to {most:g}")])
    return min(value, most)


def wait_of(request: Request) -> float:
    return number_parameter(request, "wait", default=0, most=MAX_WAIT_SECONDS)


def idempotency_key_of(request: Request) -> str | None:
    key = request.META.get("HTTP_IDEMPOTENCY_KEY", "").strip()
    if len(key) > MAX_KEY_CHARACTERS or "\0" in key:
        limit = f"must be text of at most {MAX_KEY_CHARACTERS} characters"
        raise InvalidRequest([Fault(("Idempotency-Key",), limit)])
    return key or None
