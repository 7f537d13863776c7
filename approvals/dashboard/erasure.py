"""Erasing one call on request."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agents.models import Person
from approvals.dashboard.access import call_or_404, check_admin, signed_in
from approvals.dashboard.inbox import refuse
from toolhub.calls import erasing
from toolhub.calls.refusals import Refusal


@signed_in
def erase(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    check_admin(person, "erase a call")
    call = call_or_404(person, call_id)
    if request.method == "POST":
        try:
            erasing.erase_call(call.id, actor=person.actor)
        except Refusal as refusal:
            return refuse(request, person, call_id, refusal)
    return redirect(call)
