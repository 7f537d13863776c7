"""List the built-in agent's runs, and show the transcript of one."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from agents.models import Person
from agents.runs import actions
from agents.runs.models import RunStatus
from agents.runs.transcripts import Transcript
from approvals.dashboard.access import check_admin, or_404, signed_in
from approvals.dashboard.components.values import as_fields
from approvals.dashboard.components.versions import version_of
from toolhub.calls.deployment import catalogue
from toolhub.calls.refusals import Conflict
from toolhub.calls.status import UNFINISHED

PAGE_SIZE = 50


class Filters(forms.Form):
    status = forms.CharField(required=False)
    cursor = forms.UUIDField(required=False)

    def clean_status(self) -> str:
        status: str = self.cleaned_data["status"].lower()
        if status and status not in RunStatus.values:
            raise forms.ValidationError(f"It must be one of {', '.join(RunStatus.values)}.")
        return status


@require_safe
@signed_in
def runs(request: HttpRequest, person: Person) -> HttpResponse:
    filters, found = Filters(request.GET), actions.visible_runs(person).order_by("-id")
    if not filters.is_valid():
        found = found.none()
    if status := filters.cleaned_data.get("status"):
        found = found.filter(status=status)
    if cursor := filters.cleaned_data.get("cursor"):
        found = found.filter(id__lt=cursor)
    page = list(found[: PAGE_SIZE + 1])
    context = {
        "transcripts": Transcript.of_each(page[:PAGE_SIZE]),
        "cursor": str(page[PAGE_SIZE - 1].id) if page[PAGE_SIZE:] else None,
        "status": status,
        "statuses": RunStatus.choices,
        "errors": filters.errors,
        "built_ins": list(catalogue.agents()),
    }
    return render(
        request, "dashboard/runs/list.html", context, status=400 if filters.errors else 200
    )


@require_safe
@signed_in
def run(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    found = or_404(actions.find, person, run_id)
    statuses = list(found.calls.order_by("id").values_list("status", flat=True))
    version = version_of([found.changed_at, statuses])
    is_poll = "HX-Request" in request.headers
    if is_poll and request.GET.get("seen") == version:
        return HttpResponse(status=204)
    transcript = Transcript(found)
    claimed = transcript.request.get("context")
    context = {
        "run": found,
        "transcript": transcript,
        "context": as_fields(claimed) if claimed else "",
        "calls": len(statuses),
        "version": version,
        "may_change": not found.finished or any(one in UNFINISHED for one in statuses),
    }
    return render(request, f"dashboard/runs/{'transcript' if is_poll else 'page'}.html", context)


@require_POST
@signed_in
def cancel(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    check_admin(person, "cancel a run")
    try:
        actions.cancel(person, or_404(actions.find, person, run_id).id)
    except Conflict as conflict:
        messages.error(request, str(conflict))
    return redirect("run", run_id)
