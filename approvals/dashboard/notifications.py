"""Let admins manage destinations, webhooks and Slack channels, and read the log of deliveries."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from agents import web
from agents.identity import slack_links
from agents.identity.agent_actions import find_agent
from agents.identity.person_actions import find_person
from agents.models import Agent, Person
from approvals.dashboard.access import check_admin, or_404, signed_in
from approvals.models import UNSENT_REMINDER, Delivery, State
from approvals.notifications import destinations, sending
from toolhub.calls.refusals import Refusal

LOG_LENGTH = 100

_ACTION = "see and change notifications"


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    check_admin(person, _ACTION)
    if request.method != "POST":
        return _render(request)
    if "unlink" in request.POST:
        return _unlink(request, person)
    others = {"webhook": _add_webhook, "channel": _add_channel}
    kind = request.POST["add"] if request.POST.get("add") in others else "destination"
    try:
        return others.get(kind, _add_destination)(request, person)
    except Refusal as refusal:
        # Everything but the URL, which may be a secret, is put back in the form.
        kept = ("name", "group", "agent", "channel", "tools", "team")
        typed: dict[str, Any] = {key: request.POST.get(key) for key in kept}
        typed |= {"topics": request.POST.getlist("topics")}
        return _render(request, {f"{kind}_form": typed, "refusal": str(refusal)}, refusal.status)


@require_POST
@signed_in
def send_test(request: HttpRequest, person: Person, destination_id: UUID) -> HttpResponse:
    check_admin(person, _ACTION)
    destination = get_object_or_404(destinations.in_use(), id=destination_id)
    if failure := destinations.send_test(destination).detail:
        messages.error(request, f"The test did not reach {destination.name}. {failure}")
    else:
        messages.success(request, f"The test was sent to {destination.name}.")
    return redirect("notifications")


@require_POST
@signed_in
def remove(request: HttpRequest, person: Person, destination_id: UUID) -> HttpResponse:
    check_admin(person, _ACTION)
    if destination := destinations.in_use().filter(id=destination_id).first():
        destinations.remove(destination, actor=person.actor)
        messages.success(request, f"{destination.name} was removed.")
    return redirect("notifications")


def _add_destination(request: HttpRequest, person: Person) -> HttpResponse:
    url, group, name = (request.POST.get(key, "") for key in ("url", "group", "name"))
    added = destinations.add_destination(url, group=group, name=name, actor=person.actor)
    messages.success(request, f"{added.name} was added. Send a test to see that it works.")
    return redirect("notifications")


def _add_channel(request: HttpRequest, person: Person) -> HttpResponse:
    channel, tools, team, group = (
        request.POST.get(key, "") for key in ("channel", "tools", "team", "group")
    )
    added = destinations.add_channel(channel, [tools], team=team, group=group, actor=person.actor)
    messages.success(request, f"{added.name} was added. New calls will be shown there.")
    return redirect("notifications")


def _unlink(request: HttpRequest, person: Person) -> HttpResponse:
    linked = or_404(find_person, request.POST["unlink"])
    slack_links.unlink(linked, actor=person.actor)
    messages.success(request, f"{linked.name} can no longer decide in Slack.")
    return redirect("notifications")


def _add_webhook(request: HttpRequest, person: Person) -> HttpResponse:
    url, agent, name = (request.POST.get(key, "") for key in ("url", "agent", "name"))
    if not agent.isprintable():
        raise Refusal("Choose an agent from the list.")
    added, secret = destinations.add_webhook(
        url,
        agent=find_agent(agent) if agent else None,
        topics=request.POST.getlist("topics"),
        name=name,
        actor=person.actor,
    )
    # A redirect would make the secret wait in a cookie or the session.
    return _render(request, {"added": added, "secret": secret})


def _render(
    request: HttpRequest, extra: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    log = Delivery.objects.exclude(UNSENT_REMINDER).order_by("-changed_at", "-id")
    tried = log.filter(destination=OuterRef("pk"), attempts__gt=0).exclude(state=State.DROPPED)
    known = destinations.in_use().annotate(failure=Subquery(tried.values("detail")[:1]))
    places = [one for one in known if not (one.is_webhook or one.channel)]
    groups, served = destinations.routable_groups(), {place.group for place in places}
    if only_problems := "problems" in request.GET:
        log = log.filter(state__in=[State.WAITING, State.FAILED]).exclude(detail="")
    context = {
        "places": places,
        "webhooks": [one for one in known if one.is_webhook],
        "channels": [one for one in known if one.channel],
        "has_slack": bool(settings.SLACK_BOT_TOKEN),
        "linked": Person.objects.exclude(slack_id="").order_by("name"),
        "groups": sorted(groups),
        "unserved": sorted(groups - served),
        "has_fallback": "" in served,
        "loopback": web.link("") if web.links_are_loopback() else "",
        "agents": Agent.objects.filter(is_active=True).order_by("name"),
        "topics": destinations.WEBHOOK_TOPICS,
        "log": log.select_related("destination", "call")[:LOG_LENGTH],
        "log_length": LOG_LENGTH,
        "kept_days": sending.KEPT.days,
        "only_problems": only_problems,
        **(extra or {}),
    }
    return render(request, "dashboard/notifications/page.html", context, status=status)
