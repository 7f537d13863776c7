"""Show each source's state, and let an admin accept its drift and sign in to it."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST, require_safe

from agents.models import Person
from agents.web import base_url
from approvals.dashboard.access import check_admin, or_404, signed_in
from approvals.dashboard.components.differences import hunks
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.sources import actions, drift, listing
from toolhub.sources.mcp import sign_ins
from toolhub.sources.models import Source

# A worker checks each of its sources twice a minute.
UNHEARD_OF = timedelta(minutes=3)

_TRANSPORTS = {
    "stdio": "stdio",
    "http": "Streamable HTTP",
    "sse": "SSE",
    "auto": "HTTP",
    "openapi": "OpenAPI",
}


@require_safe
@signed_in
def sources(request: HttpRequest, person: Person) -> HttpResponse:
    check_admin(person, "see the sources")
    shown = [_shown(source) for source in Source.objects.order_by("name")]
    shown.sort(key=lambda one: not one["changes"])
    return render(request, "dashboard/tools/sources/page.html", {"sources": shown})


@require_POST
@signed_in
def accept(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_admin(person, "accept a source's changes")
    try:
        source = actions.accept(name, request.POST.get("digest", ""), actor=person.actor)
    except NotFound:
        raise Http404 from None
    except Conflict as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"The changes to {source.name} are in force.")
    return redirect("sources")


@require_POST
@signed_in
def connect(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    """Begin a sign-in. A link leads on, because `form-action 'self'` covers a form's redirects."""
    source = _server_to_connect(person, name)
    from toolhub.sources.mcp.client import oauth  # The SDK takes a second to import.

    back = f"{base_url(request)}/sources/{source.name}/callback/{{issuer_hash}}"
    session = request.session.session_key or ""
    try:
        url = oauth.start(source, callback=back, session=session, actor=person.actor)
    except Refusal as error:
        messages.error(request, str(error))
        return redirect("sources")
    if url is None:
        messages.success(request, f"{source.name} is connected.")
        return redirect("sources")
    context = {"source": source, "url": url, "host": urlsplit(url).netloc}
    return render(request, "dashboard/tools/sources/connect.html", context)


@require_GET
@signed_in
def callback(request: HttpRequest, person: Person, name: str, issuer: str) -> HttpResponse:
    """Finish a sign-in. The SDK checks its state, its session and the issuer in the address."""
    source = _server_to_connect(person, name)
    from toolhub.sources.mcp.client import oauth

    url, session = request.build_absolute_uri(), request.session.session_key or ""
    try:
        oauth.finish(source, url, session=session, actor=person.actor)
    except Refusal as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"{source.name} is connected.")
    return redirect("sources")


@require_POST
@signed_in
def disconnect(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    source = _server_to_connect(person, name)
    from toolhub.sources.mcp.client import oauth

    try:
        is_revoked = oauth.disconnect(source.name, actor=person.actor)
    except Refusal as error:
        messages.error(request, str(error))
    else:
        fate = "revoked" if is_revoked else "deleted. Revoke Toolhub's access at the service too"
        messages.success(request, f"{source.name} is disconnected, and its tokens are {fate}.")
    return redirect("sources")


def _server_to_connect(person: Person, name: str) -> Source:
    check_admin(person, "connect or disconnect a source")
    source = or_404(actions.find, name)
    if source.kind != "mcp":
        raise Http404
    return source


def _shown(source: Source) -> dict[str, Any]:
    changes = drift.changes(source)
    held = {change.tool for change in changes}
    api = None if source.kind == "mcp" else source.api
    tools = [
        {
            "name": name,
            "upstream": tool if name != f"{source.name}_{tool}" else "",
            "description": " ".join(source.accepted[tool].get("description", "").split()),
            "is_read_only": listing.claims_read_only(source.accepted[tool]),
            "request": source.accepted[tool].get("request"),
            "is_named_read_only": api and api.is_read_only(name),
            "is_held": tool in held,
        }
        for tool, name in sorted(source.names.items())
    ]
    return {
        "source": source,
        "transport": _TRANSPORTS[source.transport],
        "is_api": bool(api),
        "can_sign_in": not api and source.server.can_sign_in,
        "sign_in_fault": sign_ins.fault_of(source),
        "is_unheard_of": not api
        and (not source.checked_at or source.checked_at < timezone.now() - UNHEARD_OF),
        "tools": tools,
        "faults": sorted(source.faults.items()),
        "changes": [(change, hunks(change.before, change.after)) for change in changes],
        "digest": drift.digest(source),
    }
