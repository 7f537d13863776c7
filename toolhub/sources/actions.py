"""Add and remove sources, store what they list, and accept their drift."""

import dataclasses
import uuid

from django.db import transaction
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls import policies
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.sources import drift, stored_tools
from toolhub.sources.listing import without_reordering
from toolhub.sources.mcp.server import PRESS_CONNECT, Server
from toolhub.sources.models import SignInValue, Source, StoredTool
from toolhub.sources.observations import LOG_LINES, Observation, tidy
from toolhub.sources.openapi.api import Api
from toolhub.tools import jsontext

HELD = "Its server has changed it, and an admin has not accepted the change."
WITHDRAWN = "Its server no longer offers it."


def find(name: str) -> Source:
    """Return the source of this name, in any letter case if none has exactly this one."""
    sources = Source.objects.filter(name__iexact=name.strip()) if name.isprintable() else []
    if not sources:
        raise NotFound(f"There is no source named {name!r}. `toolhub source list` shows them.")
    return min(sources, key=lambda source: source.name != name.strip())


@transaction.atomic
def save(settings: Server | Api, seen: Observation, *, actor: Actor) -> Source:
    """Add a source or replace its settings. Only the first tools that it lists are accepted."""
    policies.lock_installation()
    rows = Source.objects.select_for_update().filter(name=settings.name)
    source = rows.first() or Source(name=settings.name)
    is_new = not source.sealed
    if not is_new and (source.kind == "mcp") != isinstance(settings, Server):
        raise Conflict(f"A source of another kind is named {source.name}. Choose another name.")
    if is_new or settings != (source.server if source.kind == "mcp" else source.api):
        if isinstance(settings, Server):
            _store_server(source, settings, actor)
        else:
            source.store_api(settings)
        log(
            CONFIGURATION,
            "source_added" if is_new else "source_changed",
            actor=actor,
            source=source.name,
            transport=source.transport,
            address=source.address,
            trusts_hints=source.trusts_hints,
        )
    source.revision = uuid.uuid4()
    if source.accepted_at is None and seen.tools is not None:
        source.listed = seen.tools
        _accept(source, actor)
    _store_observation(source, seen, actor)
    if source.faults and not source.has_drifted:  # This release may offer what another could not.
        _name_tools(source)
        source.save()
    _update_stored_tools(source, actor)
    return source


def with_sign_in(server: Server) -> Server:
    """Return new settings with their source's sign-in, unless its address or client changes."""
    source = Source.objects.filter(name=server.name).exclude(sign_in="").first()
    is_kept = (
        source is not None
        and server.can_sign_in
        and (source.server.url, source.server.oauth) == (server.url, server.oauth)
    )
    return dataclasses.replace(server, sign_in=source.sign_in if source and is_kept else "")


@transaction.atomic
def connect(server: Server, seen: Observation, *, actor: Actor) -> Source:
    """Make a finished sign-in the source's only one, and store the tools that were listed."""
    source = _locked(server.name)
    values = SignInValue.objects.filter(source=source)
    if not values.filter(sign_in=server.sign_in).exists() or source.server != server:
        raise Conflict(f"The source {source.name} changed during the sign-in. Connect it again.")
    if source.sign_in != server.sign_in:
        values.exclude(sign_in=server.sign_in).delete()
        source.store_server(server)
        source.save()
        log(CONFIGURATION, "source_connected", actor=actor, source=source.name)
    return save(server, seen, actor=actor)


@transaction.atomic
def disconnect(name: str, *, actor: Actor) -> Server:
    """Take a source's sign-in out of force. Return its former settings, to revoke the tokens."""
    source = _locked(name)
    if not source.sign_in:
        raise Conflict(f"The source {source.name} is not connected.")
    former = source.server
    source.store_server(dataclasses.replace(former, sign_in=""))
    source.save()
    log(CONFIGURATION, "source_disconnected", actor=actor, source=source.name)
    save(source.server, Observation(error=f"it was disconnected; {PRESS_CONNECT}"), actor=actor)
    return former


@transaction.atomic
def observe(source: Source, seen: Observation, *, actor: Actor, restart: bool = False) -> None:
    """Store what was seen under `source.revision`, unless that revision has been replaced.

    With `restart`, workers connect again: their children may be running older code.
    """
    if seen.tools is not None:
        policies.lock_installation()
    rows = Source.objects.select_for_update().filter(name=source.name, revision=source.revision)
    if (current := rows.first()) is None:
        return
    if restart and seen.tools is not None:
        current.revision = uuid.uuid4()
    _store_observation(current, seen, actor)
    if seen.tools is not None:
        _update_stored_tools(current, actor)


@transaction.atomic
def accept(name: str, digest: str, *, actor: Actor) -> Source:
    """Accept a source's drift, if `digest` still identifies it."""
    source = _locked(name)
    if not drift.differing(source):
        raise Conflict(f"The source {source.name} has no changes to accept.")
    if digest != drift.digest(source):
        raise Conflict(
            f"The source {source.name} has changed again, so nothing was accepted. "
            "Look at its changes as they are now."
        )
    _accept(source, actor)
    source.save()
    _update_stored_tools(source, actor)
    return source


@transaction.atomic
def remove(name: str, *, actor: Actor) -> Source:
    policies.lock_installation()
    source = find(name)
    for row in _rows(source):
        stored_tools.remove(row.name, source.kind, actor=actor)
    Source.objects.filter(name=source.name).delete()
    log(CONFIGURATION, "source_removed", actor=actor, source=source.name)
    return source


def erase_stderr(call: Call) -> None:
    """Erase the stored standard error of a call's source, which may quote the call."""
    if (origin := call.definition.origin).get("kind") == "mcp":
        Source.objects.filter(name=origin["source"]).exclude(sealed_talk="").update(sealed_talk="")


def _locked(name: str) -> Source:
    policies.lock_installation()
    return Source.objects.select_for_update().get(name=find(name).name)


def _store_server(source: Source, server: Server, actor: Actor) -> None:
    """Replace a server's settings, and end its sign-in if that was for another address."""
    had_sign_in = bool(source.sign_in)
    source.store_server(with_sign_in(server))
    if not source.sign_in:
        SignInValue.objects.filter(source=source.name).delete()
        if had_sign_in:
            log(CONFIGURATION, "source_disconnected", actor=actor, source=source.name)


def _store_observation(source: Source, seen: Observation, actor: Actor) -> None:
    if seen.lines:
        source.store_stderr([*source.stderr, *seen.lines][-LOG_LINES:])
    if seen.error is not None:
        source.error = tidy(seen.error)
        source.checked_at, source.checked_by = timezone.now(), str(actor)
    if seen.identity is not None:
        source.identity = tidy(seen.identity, 100)
    if seen.tools is not None:
        before = drift.differing(source)
        source.listed = without_reordering(
            seen.tools, accepted=source.accepted, listed=source.listed
        )
        if (tools := drift.differing(source)) != before:
            kind = "source_drifted" if tools else "source_reverted"
            log(CONFIGURATION, kind, actor=actor, source=source.name, tools=tools)
        source.has_drifted = bool(tools)
    source.save()


def _accept(source: Source, actor: Actor) -> None:
    tools, digest = drift.differing(source), drift.digest(source)
    log(CONFIGURATION, "source_accepted", actor=actor, source=source.name, tools=tools, diff=digest)
    source.accepted, source.accepted_at, source.has_drifted = source.listed, timezone.now(), False
    _name_tools(source)


def _name_tools(source: Source) -> None:
    source.names = drift.names_on_accepting(source)
    faults = {tool: drift.fault_of(source, tool, name) for tool, name in source.names.items()}
    source.faults = jsontext.storable({tool: fault for tool, fault in faults.items() if fault})
    # An unusable tool holds no name, since nothing would keep another tool from taking it.
    source.names = {tool: name for tool, name in source.names.items() if tool not in source.faults}


def _update_stored_tools(source: Source, actor: Actor) -> None:
    """Offer each accepted tool that the server still lists as it was, and hold the others."""
    rows = {row.name: row for row in _rows(source)}
    for name in rows.keys() - source.names.values():
        stored_tools.remove(name, source.kind, actor=actor)
    differing = set(drift.differing(source))
    for tool, name in source.names.items():
        row = rows.get(name)
        if tool in differing:
            because = HELD if tool in source.listed else WITHDRAWN
            if row and row.held_because != because:
                stored_tools.hold(name, because, actor=actor)
            continue
        spec, secrets = drift.spec_and_secrets(source, tool, name)
        if not row or row.held_because or not jsontext.same(row.spec, spec):
            stored_tools.save(name, source.kind, spec, secrets, actor=actor)


def _rows(source: Source) -> list[StoredTool]:
    rows = StoredTool.objects.filter(kind=source.kind, name__startswith=f"{source.name}_")
    return [row for row in rows if row.spec["source"] == source.name]
