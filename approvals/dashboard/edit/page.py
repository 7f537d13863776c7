"""Let a reviewer edit a call: show the form, confirm the edit's effect, and apply it."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agents.identity import sessions
from agents.models import Person
from approvals import editing
from approvals.dashboard.access import call_or_404, signed_in
from approvals.dashboard.call.page import CallPage
from approvals.dashboard.components.differences import changes
from approvals.dashboard.edit import form as edit_form
from approvals.dashboard.edit.fields import Entries
from approvals.dashboard.edit.form import EditForm
from approvals.dashboard.queue.decision_form import CommentForm, cleaned, in_plain_words
from approvals.dashboard.queue.responses import redirect_to_next, refuse
from approvals.figures import review_times
from toolhub.calls.models import Call, Kind
from toolhub.calls.refusals import Conflict, Forbidden, Refusal
from toolhub.calls.review import quorum
from toolhub.calls.review.decision_channels import Channel
from toolhub.calls.status import Status
from toolhub.tools.errors import InvalidArguments


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person, call_id: UUID) -> HttpResponse:
    call_page = CallPage(call_or_404(person, call_id), person)
    try:
        _check_editable(request, call_page)
        entries = edit_form.entries(request.POST, _owner(call_page.call))
    except Refusal as refusal:
        return refuse(request, person, call_id, refusal)
    form = EditForm(
        call_page.call.read(Kind.ARGUMENTS), call_page.call.definition.input_schema, entries
    )
    if request.method != "POST" or request.POST.get("step") == "back":
        return _show_form(request, call_page, form)
    try:
        return _proceed(request, call_page, form)
    except InvalidArguments as invalid:
        form.blame(invalid.faults)
        return _show_form(request, call_page, form, Refusal("Correct what is marked below."))
    except Refusal as refusal:
        return _show_form(request, call_page, form, refusal)


def _check_editable(request: HttpRequest, call_page: CallPage) -> None:
    if not call_page.is_pending:
        raise Conflict("This call is no longer pending, so it cannot be edited.")
    if not call_page.may_edit:
        bar = call_page.bar_to_deciding or call_page.bar_to_approving
        raise Forbidden(bar or "A question cannot be edited. Answer it, or reject it.")
    # The form names the arguments alone, so a preview that arrives meanwhile does not spoil it.
    if request.method == "POST" and request.POST.get("frozen") != call_page.call.frozen_digest:
        raise Conflict("The arguments have changed since you began to edit. Read the call again.")


def _owner(call: Call) -> str:
    return f"edit:{call.frozen_digest}"


def _proceed(request: HttpRequest, call_page: CallPage, form: EditForm) -> HttpResponse:
    call, person, arguments = call_page.call, call_page.person, form.root.read()
    if form.has_errors:
        raise InvalidArguments([])
    via = sessions.via(request, Channel.PAGE)
    rehearsed = editing.rehearse(call.id, arguments, digest=call.digest, by=person, via=via)
    if rehearsed.frozen_digest == call.frozen_digest:
        raise Refusal("These are the arguments that the call has already.")
    if request.POST.get("step") != "confirm":
        return _show_confirmation(request, call_page, form, rehearsed)
    comment, seen = cleaned(CommentForm(request.POST))["comment"], request.POST.get("approving", "")
    with review_times.deciding(call, person):
        edited = editing.edit(
            call.id,
            arguments,
            digest=call.digest,
            by=person,
            comment=comment,
            approving=seen,
            via=via,
        )
    if person in quorum.approvers(edited):
        return redirect_to_next(person, edited)
    return redirect(edited)


def _show_form(
    request: HttpRequest, call_page: CallPage, form: EditForm, refusal: Refusal | None = None
) -> HttpResponse:
    secrets = {one.name: one.text for one in form.new_secrets}
    context = _context(request, call_page, form, secrets) | {
        "refusal": refusal and in_plain_words(refusal)
    }
    return render(
        request, "dashboard/edit/page.html", context, status=refusal.status if refusal else 200
    )


def _show_confirmation(
    request: HttpRequest, call_page: CallPage, form: EditForm, rehearsed: Call
) -> HttpResponse:
    context = _context(request, call_page, form, form.touched) | {
        "after": CallPage(rehearsed, call_page.person),
        "changes": changes(call_page.call.read(Kind.ARGUMENTS), rehearsed.read(Kind.ARGUMENTS)),
        "earlier_approvers": sorted(one.name for one in quorum.approvers(call_page.call)),
        "counts": call_page.person in quorum.approvers(rehearsed),
        "runs": rehearsed.status == Status.QUEUED,
    }
    return render(request, "dashboard/edit/confirmation.html", context)


def _context(
    request: HttpRequest, call_page: CallPage, form: EditForm, carried: Entries
) -> dict[str, Any]:
    return {
        "call_page": call_page,
        "call": call_page.call,
        "form": form,
        "carried": edit_form.carried(carried, _owner(call_page.call)),
        "comment": request.POST.get("comment", ""),
    }
