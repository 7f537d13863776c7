"""Decide several calls at once. Each is still decided by itself, on the digest that was shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from agents.identity import sessions
from agents.identity.access import visible_calls
from agents.models import Person
from approvals import deciding
from approvals.dashboard.access import signed_in
from approvals.dashboard.call.obstacles import Obstacles
from approvals.dashboard.call.page import CallPage
from approvals.dashboard.queue.decision_form import (
    ChoiceForm,
    cleaned,
    digest_to_reject,
    in_plain_words,
)
from approvals.dashboard.queue.rows import QUEUE_LENGTH, Row, rows_of
from approvals.eligibility import as_reviewer, to_confirm
from toolhub.calls import damaged_payloads, preloading
from toolhub.calls.models import Call, Decision
from toolhub.calls.refusals import Refusal
from toolhub.calls.review.decision_channels import Channel, Via

MOST = {Decision.APPROVE: 20, Decision.REJECT: QUEUE_LENGTH}
_OWN_PAGE = "This call must be answered on its own page."


@dataclass(frozen=True)
class Outcome:
    row: Row
    refusal: str


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    given = request.POST if request.method == "POST" else request.GET
    decision = Decision.APPROVE if given.get("decision") == Decision.APPROVE else Decision.REJECT
    digests = _named(given.getlist("call"))
    calls = list(visible_calls(person).filter(id__in=digests).order_by("id"))
    context: dict[str, Any] = {"decision": decision, "comment": given.get("comment", "")}
    template, status = "dashboard/queue/bulk.html", 200
    try:
        as_reviewer(person)
        if request.method == "POST":
            comment = cleaned(ChoiceForm(given))["comment"]
            via = sessions.via(request, Channel.BULK)
            context["outcomes"] = _decide_each(calls, digests, decision, comment, person, via)
            template = "dashboard/queue/bulk_outcomes.html"
    except Refusal as refusal:
        context["refusal"], status = refusal, refusal.status
    if "outcomes" not in context:
        context |= _offer(calls, decision, person)
    return render(request, template, context, status=status)


def _named(values: Iterable[str]) -> dict[UUID, str]:
    """Return digests by call id. Each value is an id, with a digest once the call was shown."""
    found = {}
    for value in values:
        name, _, digest = value.partition(":")
        try:
            found[UUID(name)] = digest
        except ValueError:
            continue
    return found


def _offer(selected: list[Call], decision: str, person: Person) -> dict[str, Any]:
    most, is_approval = MOST[decision], decision == Decision.APPROVE
    calls = selected[:QUEUE_LENGTH]
    preloading.preload(calls, kinds=[])
    obstacles = Obstacles(calls)
    bars = [(row, _bar(CallPage(row.call, person), is_approval)) for row in rows_of(calls)]
    left_out = [Outcome(row, bar) for row, bar in bars if bar]
    shown = [row for row, bar in bars if not bar][:most]
    if is_approval:  # Large payloads are read, and so checked, only now.
        damaged_payloads.load(*(row.call for row in shown))
        left_out += [
            Outcome(row, damaged_payloads.described(row.call)) for row in shown if row.call.damaged
        ]
        shown = [row for row in shown if not row.call.damaged]
    return {
        "shown": [(row, CallPage(row.call, person, obstacles)) for row in shown],
        "left_out": left_out,
        "most": most,
        "over": len(selected) - len(shown) - len(left_out),
    }


def _bar(call_page: CallPage, is_approval: bool) -> str:
    if not call_page.is_pending:
        return "It is no longer pending."
    if call_page.bar_to_deciding or not is_approval:
        return call_page.bar_to_deciding
    if to_confirm(call_page.call, call_page.person):
        return "This call must be approved on its own page, where you confirm who you are."
    return _OWN_PAGE if _needs_its_own_page(call_page.call) else call_page.bar_to_approving


def _needs_its_own_page(call: Call) -> bool:
    return call.options.requires_user_interaction or call.definition.asks_questions


def _decide_each(
    calls: list[Call],
    digests: dict[UUID, str],
    decision: str,
    comment: str,
    person: Person,
    via: Via,
) -> list[Outcome]:
    if not 0 < len(calls) <= MOST[decision]:
        raise Refusal(f"Choose between 1 and {MOST[decision]} calls to {decision} at once.")
    # A call that was damaged after it was shown must not be approved.
    damaged_payloads.check(calls)
    decided = [_decide(call, digests[call.id], decision, comment, person, via) for call in calls]
    rows = rows_of([call for call, _ in decided])
    return [Outcome(row, refusal) for row, (_, refusal) in zip(rows, decided, strict=True)]


def _decide(
    call: Call, seen: str, decision: str, comment: str, person: Person, via: Via
) -> tuple[Call, str]:
    if decision == Decision.REJECT:
        seen = digest_to_reject(call, seen)
    elif _needs_its_own_page(call):
        return call, _OWN_PAGE
    elif call.damaged:
        return call, damaged_payloads.described(call)
    try:
        call = deciding.decide(call.id, decision, digest=seen, by=person, comment=comment, via=via)
    except Refusal as refusal:
        return call, in_plain_words(refusal)
    return call, ""
