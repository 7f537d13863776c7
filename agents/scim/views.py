"""Serve /scim/v2. The token that opens these routes is read nowhere else.

A `kind` is one of the modules `users` and `groups`, which define the same functions.
"""

import hmac
from collections.abc import Callable
from functools import reduce, wraps
from operator import or_
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import ValidationError
from scim2_models import (
    Context,
    Error,
    ListResponse,
    ResponseParameters,
    SCIMException,
    ScimFilter,
    TooManyException,
)

from agents import web
from agents.api.authentication import key_in
from agents.scim import groups, parsing, users
from agents.scim.resources import LARGEST_PAGE, SERVICE
from toolhub.calls.refusals import Conflict, NotFound, Refusal

View = Callable[..., HttpResponse]

_KINDS: dict[str, Any] = {users.PATH: users, groups.PATH: groups}
_MOST_SCANNED = 1000


def endpoint(*methods: str) -> Callable[[View], View]:
    """Make a view that needs the token, takes these methods, and answers errors as SCIM does."""

    def decorate(view: View) -> View:
        @csrf_exempt
        @wraps(view)
        def serve(request: HttpRequest, **parts: str) -> HttpResponse:
            given = key_in(request.headers.get("Authorization", ""))
            if not (given and hmac.compare_digest(given.encode(), settings.SCIM_TOKEN.encode())):
                detail = "Send the value of TOOLHUB_SCIM_TOKEN as `Authorization: Bearer TOKEN`."
                return _fail(Error(status=401, detail=detail), {"WWW-Authenticate": "Bearer"})
            if methods and request.method not in methods:
                allowed = ", ".join(methods)
                return _fail(Error(status=405, detail=f"Use {allowed}."), {"Allow": allowed})
            try:
                with SERVICE:
                    return view(request, **parts)
            except ValidationError as error:
                return _fail(Error.from_validation_error(error.errors()[0]))
            except SCIMException as error:
                return _fail(error.to_error())
            except NotFound as error:
                return _fail(Error(status=404, detail=str(error)))
            except Conflict as error:
                return _fail(Error(status=409, scim_type="uniqueness", detail=str(error)))
            except Refusal as error:
                return _fail(Error(status=400, scim_type="invalidValue", detail=str(error)))

        return serve

    return decorate


@endpoint("GET", "POST")
def collection(request: HttpRequest, name: str) -> HttpResponse:
    kind = _KINDS[name]
    if request.method == "GET":
        return _list(request, [kind], request.GET.dict())
    wanted = _wanted(request, kind)
    row = kind.create(parsing.resource_in(request, kind.MODEL, Context.RESOURCE_CREATION_REQUEST))
    return _show(request, kind, str(row.pk), wanted, 201)


@endpoint("POST")
def search(request: HttpRequest, name: str = "") -> HttpResponse:
    return _list(request, [_KINDS[name]] if name else [users, groups], parsing.body_of(request))


@endpoint("GET", "PUT", "PATCH", "DELETE")
def resource(request: HttpRequest, name: str, id: str) -> HttpResponse:
    kind = _KINDS[name]
    wanted = _wanted(request, kind)
    if request.method == "DELETE":
        kind.delete(kind.find(id))
        return HttpResponse(status=204)
    if request.method != "GET":
        before = kind.resource_of(row := kind.find(id), _base(request))
        if request.method == "PUT":
            after = parsing.resource_in(request, kind.MODEL, Context.RESOURCE_REPLACEMENT_REQUEST)
            kind.replace(row, before, after)
        else:
            parsing.patch_in(request, kind.MODEL).patch(after := before.model_copy(deep=True))
            kind.update(row, before, after)
    return _show(request, kind, id, wanted)


@endpoint("GET")
def configuration(request: HttpRequest) -> HttpResponse:
    assert SERVICE.config
    return _respond(SERVICE.config.model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE))


@endpoint("GET")
def discovery(request: HttpRequest, name: str, id: str = "") -> HttpResponse:
    described: Any = SERVICE.schemas if name == "Schemas" else SERVICE.resource_types
    found = {one.id: one.model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE) for one in described}
    if id and id not in found:
        raise NotFound(f"/{name} has nothing with this id.")
    return _respond(found[id]) if id else _page(list(found.values()), len(found), 0)


@endpoint()
def unknown(request: HttpRequest) -> HttpResponse:
    raise NotFound("There is no such route. See /ResourceTypes and /ServiceProviderConfig.")


def _list(request: HttpRequest, kinds: list[Any], sent: dict[str, Any]) -> HttpResponse:
    """Answer with one page of what a search finds, going through the kinds in turn."""
    asked = parsing.search_in(sent, reduce(or_, (kind.MODEL for kind in kinds)))
    size = min(LARGEST_PAGE if asked.count is None else asked.count, LARGEST_PAGE)
    start, total = (asked.start_index or 1) - 1, 0
    page: list[dict[str, Any]] = []
    for kind in kinds:
        rows: Any = _matching(request, kind, asked.filter) if asked.filter else kind.rows()
        found, first = len(rows) if asked.filter else rows.count(), max(start - total, 0)
        if first < found:
            taken = rows[first : first + size - len(page)]
            page += [_dump(request, kind, one, asked) for one in taken]
        total += found
    return _page(page, total, start)


def _matching(request: HttpRequest, kind: Any, filter: ScimFilter[Any]) -> list[Any]:
    """Narrow the search down in the database, and then apply the whole filter."""
    rows, base, members = kind.rows(), _base(request), "members" in filter.lower()
    for attribute, value in parsing.equalities(filter.ast):
        rows = rows.filter(kind.having(attribute, value))
    if rows.count() > _MOST_SCANNED:
        raise TooManyException(
            detail=f"Among more than {_MOST_SCANNED:,}, a filter must use eq on id, externalId, "
            "userName, emails or a group's displayName."
        )
    return [one for one in rows if filter.match(kind.resource_of(one, base, members=members))]


def _page(resources: list[dict[str, Any]], total: int, start: int) -> HttpResponse:
    return _respond(
        {
            "schemas": [ListResponse.__schema__],
            "totalResults": total,
            "startIndex": start + 1,
            "itemsPerPage": len(resources),
            "Resources": resources,
        }
    )


def _wanted(request: HttpRequest, kind: Any) -> Any:
    model: Any = kind.MODEL
    return ResponseParameters[model].model_validate(request.GET.dict())


def _show(request: HttpRequest, kind: Any, id: str, wanted: Any, status: int = 200) -> HttpResponse:
    response = _respond(_dump(request, kind, kind.find(id), wanted), status)
    if status == 201:
        response["Location"] = f"{_base(request)}/{kind.PATH}/{id}"
    return response


def _dump(request: HttpRequest, kind: Any, row: Any, wanted: Any) -> Any:
    members = "members" not in (wanted.excluded_attributes or [])
    return kind.resource_of(row, _base(request), members=members).model_dump(
        scim_ctx=Context.RESOURCE_QUERY_RESPONSE, response_parameters=wanted
    )


def _base(request: HttpRequest) -> str:
    return f"{web.base_url(request)}/scim/v2"


def _fail(error: Error, headers: dict[str, str] | None = None) -> HttpResponse:
    return _respond(error.model_dump(), error.status or 400, headers)


def _respond(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> HttpResponse:
    return JsonResponse(body, status=status, headers=headers, content_type="application/scim+json")
