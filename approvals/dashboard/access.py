"""The gate in front of every page but sign-in."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from uuid import UUID

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse

from agents.access import find_call, may_audit
from agents.models import Person
from toolhub.calls.models import Call
from toolhub.calls.refusals import NotFound

View = Callable[..., HttpResponse]
Found = TypeVar("Found")


def signed_in(view: View) -> View:
    """Call `view(request, person, ...)`, or send the visitor to sign in."""

    @wraps(view)
    def gate(request: HttpRequest, **route: Any) -> HttpResponse:
        if isinstance(request.user, Person):
            return view(request, request.user, **route)
        if "HX-Request" not in request.headers:
            return redirect_to_login(request.get_full_path())
        # A redirect would put the sign-in form inside the page. On reloading, the page meets
        # this gate itself, and comes back to its own address afterwards.
        return HttpResponse(status=204, headers={"HX-Refresh": "true"})

    return gate


def check_admin(person: Person, action: str) -> None:
    if not person.is_admin:
        raise PermissionDenied(f"Only admins can {action}.")


def check_auditor(person: Person, action: str) -> None:
    if not may_audit(person):
        raise PermissionDenied(f"Only auditors and admins can {action}.")


def or_404(find: Callable[..., Found], *key: object) -> Found:
    try:
        return find(*key)
    except NotFound:
        raise Http404 from None


def call_or_404(person: Person, call_id: UUID) -> Call:
    return or_404(find_call, person, call_id)
