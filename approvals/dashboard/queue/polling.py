"""Serve the fragments that pages poll for.

Each request is answered at once, with 204 if what its page shows (`seen`) is still current. Nothing
depends on an earlier reply having arrived, so a dropped one does no harm.
"""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agents.identity.access import find_call, sees_agent
from agents.models import Agent, Person
from approvals.dashboard.access import call_or_404, or_404, signed_in
from approvals.dashboard.call.batch_and_run import BatchOf
from approvals.dashboard.call.page import CallPage
from approvals.dashboard.queue.rows import Queue


@require_safe
@signed_in
def count(request: HttpRequest, person: Person) -> HttpResponse:
    total = Queue(person).total
    if request.GET.get("seen") == str(total):
        return HttpResponse(status=204)
    return render(request, "dashboard/queue/count.html", {"total": total, "polls": True})


@require_safe
@signed_in
def banners(request: HttpRequest, person: Person) -> HttpResponse:
    return render(
        request, "dashboard/components/live_banners.html", {"path": request.GET.get("path", "")}
    )


@require_safe
@signed_in
def queue(request: HttpRequest, person: Person) -> HttpResponse:
    waiting = Queue(person)
    if request.GET.get("seen") == waiting.version:
        return HttpResponse(status=204)
    # An empty pane takes the first call to arrive. One that shows a call is never replaced.
    current = request.GET.get("current", "")
    call_page = CallPage(waiting.first, person) if not current and waiting.first else None
    if call_page and call_page.has_frames:  # The empty page came with a policy that forbids frames.
        return HttpResponse(status=204, headers={"HX-Refresh": "true"})
    context = {
        "queue": waiting,
        "call_page": call_page,
        "current": call_page.call.id if call_page else current,
        "has_agents": Agent.objects.exists,
    }
    return render(request, "dashboard/queue/live.html", context)


@require_safe
@signed_in
def call(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    call_page = CallPage(call_or_404(person, call_id), person)
    if request.GET.get("seen") == call_page.version:
        return HttpResponse(status=204)
    digest, had_buttons = request.GET.get("digest", ""), "buttons" in request.GET
    # The arguments are those on the page, which has shown no preview of them yet.
    gains_preview = digest == call_page.call.frozen_digest != call_page.call.digest
    if gains_preview:
        digest = call_page.call.digest
    has_changed = digest != call_page.call.digest
    context = {
        "call_page": call_page,
        "digest": digest,
        "has_changed": has_changed,
        "gains_preview": gains_preview,
        "had_buttons": had_buttons,
        "had_unknown_outcome": call_page.unknown_outcome
        and request.GET.get("unknown_outcome") == call_page.unknown_outcome.offer,
        "has_new_offer": request.GET.get("buttons") != call_page.offer,
        "has_buttons": had_buttons and call_page.may_decide and not has_changed,
    }
    return render(request, "dashboard/call/live.html", context)


@require_safe
@signed_in
def batch(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    found = BatchOf(or_404(find_call, person, call_id))
    if not sees_agent(person, found.call.agent):
        raise Http404
    if not found.call.batch_id or request.GET.get("seen") == found.version:
        return HttpResponse(status=204)
    return render(request, "dashboard/call/batch.html", {"batch": found})


@require_safe
@signed_in
def status(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    found = or_404(find_call, person, call_id)
    if request.GET.get("seen") == found.status:
        return HttpResponse(status=204)
    return render(request, "dashboard/queue/live_status.html", {"call": found})
