"""Read SCIM requests within limits, and mend what Okta and Entra ID send against the standard."""

import re
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from scim2_models import (
    Context,
    EnterpriseUser,
    InvalidFilterException,
    InvalidSyntaxException,
    PatchOp,
    SearchRequest,
)
from scim2_models.path import Comparison, FilterNode, LogicalExpr, ValuePath

from toolhub.calls.refusals import Refusal
from toolhub.tools import jsontext

_LONGEST_FILTER = 1000
_MOST_OPERATIONS = 1000
_MOST_REMOVALS = 100

_ENTERPRISE = str(EnterpriseUser.__schema__)
# Entra ID asks for `emails[type eq "work"].value eq "…"`, which the standard's grammar lacks.
_AFTER_A_BRACKET = re.compile(r'\]\.(\w+ eq "(?:[^"\\]|\\.)*")', re.IGNORECASE)


def body_of(request: HttpRequest) -> dict[str, Any]:
    try:
        sent = jsontext.loads(request.body)
    except (jsontext.MalformedJSON, jsontext.TooDeep) as error:
        raise InvalidSyntaxException(detail=f"The body is not valid JSON: {error}.") from None
    if not isinstance(sent, dict):
        raise InvalidSyntaxException(detail="The body must be a JSON object.")
    if fault := next(jsontext.faults(sent, settings.MAX_NESTING), None):
        raise InvalidSyntaxException(detail=f"The body is not valid: {fault.message}.")
    return sent


def resource_in(request: HttpRequest, model: Any, context: Context) -> Any:
    return model.model_validate(_with_manager(body_of(request)), scim_ctx=context)


def patch_in(request: HttpRequest, model: Any) -> Any:
    sent = _lowered(body_of(request))
    if isinstance(operations := sent.get("operations"), list):
        if len(operations) > _MOST_OPERATIONS:
            raise Refusal(f"A request has at most {_MOST_OPERATIONS:,} operations.")
        sent["operations"] = [mended for one in operations for mended in _mended(one)]
    return PatchOp[model].model_validate(sent, scim_ctx=Context.RESOURCE_PATCH_REQUEST)


def search_in(sent: dict[str, Any], model: Any) -> Any:
    sent = {name: value for name, value in _lowered(sent).items() if value != ""}
    if isinstance(text := sent.get("filter"), str):
        if len(text) > _LONGEST_FILTER:
            raise InvalidFilterException(
                detail=f"A filter has at most {_LONGEST_FILTER:,} characters."
            )
        sent["filter"] = _AFTER_A_BRACKET.sub(r" and \1]", text)
    return SearchRequest[model].model_validate(sent)


def equalities(node: FilterNode, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each attribute, in lower case, that a filter requires to equal some text."""
    if isinstance(node, LogicalExpr) and node.op == "and":
        for term in node.terms:
            yield from equalities(term, prefix)
    elif isinstance(node, ValuePath):
        yield from equalities(node.val_filter, f"{node.attr_path}.")
    elif isinstance(node, Comparison) and node.op == "eq" and isinstance(node.value, str):
        if next(jsontext.faults(node.value, 1), None):
            raise InvalidFilterException(detail="The filter holds a character that is not text.")
        yield f"{prefix}{node.attr_path}".lower(), node.value


def _mended(operation: Any) -> Iterator[Any]:
    if not isinstance(operation, dict):
        yield operation
        return
    operation = _lowered(operation)
    path, value = str(operation.get("path")).lower(), operation.get("value")
    if str(operation.get("op")).lower() == "remove" and value:
        if path == "members":
            # Only its id says who a member is. Entra ID also sends `"$ref": null`.
            members = value if isinstance(value, list) else [value]
            ids = [_lowered(one).get("value") if isinstance(one, dict) else one for one in members]
            for start in range(0, len(ids), _MOST_REMOVALS):
                some = ids[start : start + _MOST_REMOVALS]
                yield operation | {"value": [{"value": one} for one in some]}
            return
        if isinstance(value, str):  # Entra ID may repeat the value that it removes.
            del operation["value"]
    elif path == f"{_ENTERPRISE}:manager".lower() and isinstance(value, str):
        operation["value"] = {"value": value} if value else None
        operation["op"] = "replace"
    elif isinstance(value, dict):
        operation["value"] = _with_manager(value)
    yield operation


def _with_manager(attributes: dict[str, Any]) -> dict[str, Any]:
    """Entra ID names a manager by a bare id, where the standard has an object."""
    extension = attributes.get(_ENTERPRISE)
    for holder, name in (extension, "manager"), (attributes, f"{_ENTERPRISE}:manager"):
        if isinstance(holder, dict) and isinstance(holder.get(name), str):
            holder[name] = {"value": holder[name]} if holder[name] else None
    return attributes


def _lowered(sent: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in sent.items()}
