"""Build the HTTP tool for an operation from its row."""

import dataclasses
import re
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from toolhub.sources import proxy_errors
from toolhub.sources.http.bodies import FORM, MULTIPART, Body, Format
from toolhub.sources.http.parameter_styles import Parameter
from toolhub.sources.http.template import Template
from toolhub.sources.http.tool import SPARE_SECONDS
from toolhub.sources.models import StoredTool
from toolhub.sources.openapi.api import KIND
from toolhub.tools.arguments.inputs import SchemaInput
from toolhub.tools.context import ToolContext
from toolhub.tools.definition import define_tool
from toolhub.tools.errors import Fault, InvalidArguments
from toolhub.tools.schemas.structure import Schema
from toolhub.tools.tool import Tool


def build(row: StoredTool) -> Tool:
    spec, described = row.spec, row.spec["described"]
    request = _Request(described["request"], Template.parse(spec["url"]), row.secrets)

    async def call(args: dict[str, Any], ctx: ToolContext) -> Any:
        with proxy_errors.as_unknown_or_failed(is_safe_to_repeat=spec["read_only"]):
            return await request.send(args, ctx.call_id, spec["timeout"])

    tool = define_tool(
        call,
        name=row.name,
        description=described["description"],
        input=_CompiledOnUse(described["inputSchema"]),
        validate_input=request.check,
        read_only=spec["read_only"],
        timeout=spec["timeout"] + SPARE_SECONDS,
    )
    origin = {
        "kind": KIND,
        **{key: spec[key] for key in ("source", "target", "tool", "url")},
        **{key: value for key, value in request.written.items() if key not in ("path", "server")},
    }
    return dataclasses.replace(tool, origin=origin, source=f"the source {spec['source']}")


class _CompiledOnUse(SchemaInput):
    """An input whose schema was checked on import.

    Every process builds every tool, and an API may have a thousand that are never called.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @cached_property
    def _compiled(self) -> SchemaInput:
        return SchemaInput(self.schema, {}, sends="no defaults", leniently=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)


@dataclasses.dataclass(frozen=True, repr=False)
class _Request:
    """Puts arguments in their places. One that cannot go there raises `InvalidArguments`."""

    written: dict[str, Any]
    url: Template
    secrets: dict[str, Any]

    def check(self, args: dict[str, Any]) -> None:
        self._target(args)
        self._headers(args)
        self._body(args)

    async def send(self, args: dict[str, Any], call_id: str, seconds: float) -> Any:
        from toolhub.sources.http import oauth, sending

        outgoing = sending.Outgoing(
            call_id=call_id,
            method=self.written["method"],
            url=self.url,
            target=self._target(args),
            body=self._body(args),
            headers=self.secrets["header"],
            plain_headers=self._headers(args),
            masked=self.secrets["masked"],
        )
        if client := self.secrets.get("oauth"):
            return await oauth.send(outgoing, oauth.Client(**client), seconds)
        return await sending.send(outgoing, seconds)

    def _given(self, place: str, args: dict[str, Any]) -> list[tuple[Parameter, Any]]:
        return [
            (Parameter(one["name"], one["style"], one["explode"], (argument,)), args[argument])
            for argument, one in self.written["parameters"].items()
            if one["in"] == place and args.get(argument) is not None
        ]

    def _target(self, args: dict[str, Any]) -> str:
        path = {one.name: one.text(value) for one, value in self._given("path", args)}
        if absent := [name for name in self.url.placeholders if name not in path]:
            raise InvalidArguments([Fault((absent[0],), "goes into the URL, so it cannot be null")])
        given, keys = self._given("query", args), self.secrets["query"]
        names = [one["name"] for one in self.written["parameters"].values() if one["in"] == "query"]
        _check_apart(given, [*names, *keys, *self.url.fixed_parameters])
        query = [*(one.query(value) for one, value in given), urlencode(keys, quote_via=quote)]
        return self.url.target(path, rest_in_query=False, more="&".join(filter(None, query)))

    def _headers(self, args: dict[str, Any]) -> dict[str, str]:
        headers = {}
        for one, value in self._given("header", args):
            headers[one.name] = text = str(one.text(value))
            if not re.fullmatch(r"[ -~]{0,8000}", text) or text != text.strip():
                one.refuse("goes into a header: give one line of ASCII, with no space around it")
        cookies = [
            f"{one.name}={quote(one.text(value), safe=',')}"
            for one, value in self._given("cookie", args)
        ]
        cookies += map("=".join, self.secrets["cookie"].items())
        return headers | ({"Cookie": "; ".join(cookies)} if cookies else {})

    def _body(self, args: dict[str, Any]) -> Body | None:
        if not (sent := self.written.get("body")) or args.get("body") is None:
            return None
        body, format_ = args["body"], Format.of({"Content-Type": sent["type"]})
        if format_.media_type not in (FORM, MULTIPART):
            return format_.write(body)
        if not isinstance(body, dict):
            raise InvalidArguments([Fault(("body",), "is sent as a form, so it must be an object")])
        styled = [
            (Parameter(name, style["style"], style["explode"], ("body", name)), body[name])
            for name, style in sent.get("styles", {}).items()
            if body.get(name) is not None
        ]
        _check_apart(styled, list(body))
        plain = {name: body[name] for name in body if name not in sent.get("styles", {})}
        more = [field for one, value in styled for field in one.fields(value)]
        return format_.write(plain, more=more, files=sent.get("files", ()))


def _check_apart(given: list[tuple[Parameter, Any]], names: list[str]) -> None:
    """Refuse an object whose fields, once spread out, would pose as another parameter."""
    for one, value in given:
        if isinstance(value, dict) and one.style == "form" and one.explode:
            taken = {name.lower() for name in names if name != one.name}
            if any(name.lower() in taken for name in value):
                one.refuse("has a field that is named as another parameter is; leave it out")
