"""Show the queue beside one call, and let a person decide, cancel or erase that call."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents.identity import sessions
from agents.identity.access import cancel_call, find_call
from agents.models import Agent, Person
from approvals import deciding
from approvals.dashboard.access import call_or_404, check_admin, signed_in
from approvals.dashboard.call.page import CallPage
from approvals.dashboard.call.questions import answers_to, questions_of
from approvals.dashboard.components.escaping import json_text
from approvals.dashboard.queue.decision_form import (
    WITH_A_GRANT,
    DecisionForm,
    GrantForm,
    cleaned,
    digest_to_reject,
)
from approvals.dashboard.queue.responses import redirect_to_next, refuse, render_queue, show_call
from approvals.dashboard.queue.rows import Queue
from approvals.eligibility import as_reviewer
from approvals.figures import review_times
from approvals.invisible_characters import escaped_json
from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.refusals import NotFound, Refusal
from toolhub.calls.review.decision_channels import Channel
from toolhub.calls.status import Status
from toolhub.history import erasure


@require_safe
@signed_in
def queue(request: HttpRequest, person: Person) -> HttpResponse:
    waiting = Queue(person)
    context = {
        "queue": waiting,
        "call_page": CallPage(waiting.first, person) if waiting.first else None,
        "decided": _just_decided(request, person),
        "has_agents": Agent.objects.exists,
        "is_list": True,
    }
    return render_queue(request, context)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def call_detail(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    call = call_or_404(person, call_id)
    if request.method != "POST":
        _note_opening(call, person)
        return show_call(request, person, call, decided=_just_decided(request, person))
    if "look" in request.POST:
        return show_call(request, person, call, comment=request.POST.get("comment", ""))
    try:
        _decide(request, person, call)
    except Refusal as refusal:
        return refuse(request, person, call_id, refusal)
    return redirect_to_next(person, call)


@require_POST
@signed_in
def opened(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    """Note that the call beside the queue came into view. On a phone or idle tab it may not."""
    _note_opening(call_or_404(person, call_id), person)
    return HttpResponse(status=204)


def _note_opening(call: Call, person: Person) -> None:
    if CallPage(call, person).may_decide:
        review_times.note_opening(call, person)


@require_POST
@signed_in
def cancel(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    try:
        cancel_call(person, call_id)
    except Refusal as refusal:
        return refuse(request, person, call_id, refusal)
    return redirect("call", call_id)


@require_POST
@signed_in
def erase(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    check_admin(person, "erase a call")
    call = call_or_404(person, call_id)
    try:
        erasure.erase_call(call.id, actor=person.actor)
    except Refusal as refusal:
        return refuse(request, person, call_id, refusal)
    return redirect(call)


@require_safe
@signed_in
def whole_result(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    payload = call_or_404(person, call_id).payload(Kind.RESULT)
    if payload is None:
        raise Http404
    text = escaped_json(json_text(payload.value))
    return HttpResponse(text, content_type="text/plain; charset=utf-8")


def _decide(request: HttpRequest, person: Person, call: Call) -> None:
    as_reviewer(person)
    fields = cleaned(DecisionForm(request.POST))
    if call.damaged and fields["decision"] != Decision.REJECT:
        raise damaged_payloads.refusal(call)
    if fields["decision"] == WITH_A_GRANT:
        fields |= {"decision": Decision.APPROVE, "grant": GrantForm(call, request.POST).terms()}
    elif fields["decision"] == Decision.REJECT:
        fields["digest"] = digest_to_reject(call, fields["digest"])
    # If the form is stale, `decide` gives the more useful error.
    is_current = call.status == Status.PENDING and fields["digest"] == call.digest
    if is_current and fields["decision"] == Decision.APPROVE:
        fields |= answers_to(questions_of(call, request.POST))
    with review_times.deciding(call, person):
        deciding.decide(call.id, by=person, via=sessions.via(request, Channel.PAGE), **fields)


def _just_decided(request: HttpRequest, person: Person) -> Decision | None:
    try:
        call = find_call(person, request.GET.get("decided", ""))
    except NotFound:
        return None
    return next((vote for vote in reversed(call.votes) if vote.reviewer == person), None)
