"""List the grants, usable ones first, and revoke one."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Case, Exists, OuterRef, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from agents.identity.access import visible_calls
from agents.models import Person
from approvals import granting
from approvals.dashboard.access import signed_in
from approvals.dashboard.components import escaping
from toolhub.calls.models import Grant
from toolhub.calls.review.grants import is_usable
from toolhub.display import shortened
from toolhub.tools import jsontext

GRANTS_A_PAGE = 50
LONGEST_VALUE = 200


@require_safe
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    usable = When(is_usable(timezone.now()), then=0)
    grants = _visible_to(person).select_related("agent", "granted_by")
    ordered = grants.order_by(Case(usable, default=1), "-id")
    shown = Paginator(ordered, GRANTS_A_PAGE).get_page(request.GET.get("page"))
    context = {
        "grants": shown,
        "rows": [(one, _values(one), granting.may_revoke(one, person)) for one in shown],
    }
    return render(request, "dashboard/grants.html", context)


@require_POST
@signed_in
def revoke(request: HttpRequest, person: Person, grant_id: int) -> HttpResponse:
    grant = get_object_or_404(_visible_to(person), id=grant_id)
    if not grant.revoked_at:
        if not granting.may_revoke(grant, person):
            raise PermissionDenied("Only reviewers and admins can revoke a grant.")
        granting.revoke_grant(grant.id, actor=person.actor)
    messages.success(request, f"Grant {grant.id} is revoked.")
    return redirect("grants")


def _visible_to(person: Person) -> QuerySet[Grant]:
    """Return the grants that were made on calls which this person sees."""
    return Grant.objects.filter(Exists(visible_calls(person).filter(id=OuterRef("origin"))))


def _values(grant: Grant) -> list[tuple[str, str]]:
    return [
        (name, escaping.visible_json(shortened(jsontext.dumps(value), LONGEST_VALUE)))
        for name, value in grant.values.items()
    ]
