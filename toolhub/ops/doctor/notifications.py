"""Check that notifications are delivered, and that Slack's tokens and channels work."""

from django.conf import settings

from agents import web
from agents.models import Person
from approvals.models import Delivery, State, Topic
from approvals.notifications import destinations
from approvals.notifications.transports import Undelivered
from toolhub.display import counted, listed
from toolhub.ops.doctor.findings import Findings, ok, warning


def deliveries() -> Findings:
    in_use = list(destinations.in_use())
    if web.links_are_loopback() and any(not one.is_webhook for one in in_use):
        yield warning(
            "Their links lead to the reader's own machine.",
            "Set TOOLHUB_URL to the address that people use.",
        )
    for destination in in_use:
        tried = Delivery.objects.filter(destination=destination, attempts__gt=0)
        last = tried.exclude(state=State.DROPPED).order_by("changed_at").last()
        if last and last.state != State.SENT:
            yield warning(
                f"The last one to {destination.name!r} failed: {last.detail}",
                "Mend it, and send a test from /notifications.",
            )
    yield ok(f"{counted(len(in_use), 'destination')}.")


def slack() -> Findings:
    unblanked = Delivery.objects.filter(topic=Topic.ERASED, state=State.FAILED)
    if calls := sorted({str(one) for one in unblanked.values_list("call", flat=True)}):
        yield warning(
            f"The messages of these erased calls could not be blanked: {listed(calls)}.",
            "Have an admin of Slack delete them.",
        )
    channels = list(destinations.in_use().exclude(channel=""))
    if not (settings.SLACK_BOT_TOKEN or channels):
        yield ok("It is not set up.")
        return
    from approvals.slack import api

    try:
        token = "TOOLHUB_SLACK_BOT_TOKEN"
        workspace = api.request("auth_test")["team"]
        token = "TOOLHUB_SLACK_APP_TOKEN"
        api.request("apps_connections_open", app_token=settings.SLACK_APP_TOKEN)
    except Undelivered as error:
        yield warning(f"{token} cannot be used, so nobody can decide in Slack.", str(error))
        return
    for channel in channels:
        try:
            api.channel_name(channel.channel)
        except Undelivered as error:
            yield warning(f"The app cannot post in {channel.name}.", str(error))
    linked = sum(person.may_decide for person in Person.objects.exclude(slack_id=""))
    if not channels:
        yield warning("No channel has been chosen.", "Add one at /notifications.")
    elif not linked:
        yield warning("No reviewer has linked their account.", "Each does so at /account/slack.")
    counts = f"{counted(len(channels), 'channel')} and {counted(linked, 'linked reviewer')}"
    yield ok(f"{workspace}, with {counts}.")
