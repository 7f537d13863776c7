"""Show the state of the record, start its verification, and serve its downloads."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe

from agents.models import Person
from approvals.dashboard.access import call_or_404, check_auditor, signed_in
from toolhub.audit import events, operations, saved_files, sealing, witness
from toolhub.audit.models import Event, Verification
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.refusals import Refusal
from toolhub.verification import background, receipts

SHOWN = 10
_LATE_SECONDS = 30
_ACTION = "see the record and its proofs"


@dataclass(frozen=True)
class Entry:
    kind: str
    at: datetime
    by: str
    data: dict[str, Any]


@require_safe
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, _ACTION)
    context = {
        "seal": _sealing_state(),
        "verifications": _latest(events.VERIFICATIONS),
        "custody": _key_and_loss_events(),
        **_verification_state(),
    }
    return render(request, "dashboard/record/page.html", context)


@require_safe
@signed_in
def progress(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, _ACTION)
    if (context := _verification_state()).get("running"):
        return render(request, "dashboard/record/progress.html", context)
    return HttpResponse(status=204, headers={"HX-Refresh": "true"})


@require_POST
@signed_in
def verify(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, _ACTION)
    try:
        file = request.FILES.get("checkpoint")
        kept = (
            saved_files.parse_checkpoint(file.read(), file.name or "") if file is not None else None
        )
        background.request(kept, actor=person.actor)
    except (saved_files.BadFile, Refusal) as error:
        return _refuse(request, str(error))
    return redirect("record")


@require_safe
@signed_in
def checkpoint(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, _ACTION)
    try:
        newest = operations.fresh_checkpoint()
    except BrokenRecord as error:
        return _refuse(request, f"No checkpoint can be given, as the record is broken: {error}.")
    name = f"toolhub-checkpoint-{newest.says['number']}.json"
    return _download(name, saved_files.checkpoint_text(newest), "application/json")


@require_safe
@signed_in
def public_key(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, _ACTION)
    try:
        key = operations.public_key()
    except BrokenRecord as error:
        return _refuse(request, f"No key can be given: {error}.")
    return _download("toolhub-public-key.txt", f"{key}\n", "text/plain")


@require_safe
@signed_in
def receipt(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    check_auditor(person, _ACTION)
    call = call_or_404(person, call_id)
    try:
        text = receipts.receipt_text(receipts.receipt_for(call.id))
    except Refusal as error:
        return _refuse(request, str(error))
    return _download(f"toolhub-receipt-{call.id}.json", text, "application/json")


def _sealing_state() -> dict[str, Any]:
    is_late = sealing.lag_seconds() > _LATE_SECONDS
    details: dict[str, Any] = {"waiting": sealing.unsealed().count(), "is_late": is_late}
    try:
        head = sealing.checked_head()
    except BrokenRecord as error:
        return {**details, "obstacle": str(error)}
    details["key"] = head.signer.public_key
    if head.checkpoint:
        says = head.checkpoint.says
        at = datetime.fromisoformat(says["at"])
        details |= {"at": at, "number": says["number"], "size": says["size"]}
    return details


def _verification_state() -> dict[str, Any]:
    asked = Verification.objects.first()
    if asked and background.was_interrupted(asked):
        return {"interrupted": asked}
    return {"running": asked}


def _key_and_loss_events() -> list[Entry]:
    """Return changes of key, rollbacks that were found, and losses that an operator accepted."""
    kinds = ["signing_key_rotated", witness.ROLLBACK_FOUND, witness.LOSS_ACCEPTED]
    return _latest(events.CONFIGURATION, kind__in=kinds)


def _latest(chain: str, **fitting: Any) -> list[Entry]:
    rows = Event.objects.filter(chain=chain, **fitting).order_by("-seq")[:SHOWN]
    bodies = [json.loads(one.body) for one in rows if events.is_genuine(one)]
    return [
        Entry(
            one["kind"],
            datetime.fromisoformat(one["at"]),
            one["actor"].partition(":")[2],
            one["data"],
        )
        for one in sorted(bodies, key=lambda one: -one["seq"])
        if one["chain"] == chain
    ]


def _refuse(request: HttpRequest, why: str) -> HttpResponse:
    messages.error(request, why)
    return redirect("record")


def _download(name: str, text: str, content_type: str) -> HttpResponse:
    response = HttpResponse(text, content_type=content_type)
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response
