"""Turn a press of Approve or Reject into the decision that the dashboard would make."""

import logging
from typing import Any

from agents.identity.access import find_call
from agents.models import Person
from agents.web import link
from approvals import deciding, eligibility
from approvals.models import Delivery, SlackMessage, Topic
from approvals.slack import api
from approvals.slack.blocks import Layout, Seen, reason_form, section
from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call, Decision
from toolhub.calls.refusals import Conflict, Forbidden, NotFound, Refusal
from toolhub.calls.review.decision_channels import Channel, Via
from toolhub.calls.status import Status

logger = logging.getLogger(__name__)

_VIA = Via(Channel.SLACK, signed_in="slack")
_CHANGED = "This call has changed since the message showed it. Read it again once it is updated."


def answer_button(payload: dict[str, Any]) -> None:
    """Approve, or open the form that asks for a rejection's reason."""
    user, action = payload["user"]["id"], payload["actions"][0]
    if action["action_id"] not in (Decision.APPROVE, Decision.REJECT):
        return  # Slack also reports presses of the link.
    channel, seen = payload["channel"]["id"], Seen.from_text(action["value"])
    try:
        if action["action_id"] == Decision.APPROVE:
            _decide(user, seen, Decision.APPROVE)
        else:
            _ask_for_reason(user, seen, payload["trigger_id"])
    except Exception as error:
        _explain(error, channel, user)


def answer_form(payload: dict[str, Any], reason: str) -> None:
    user, seen = payload["user"]["id"], Seen.from_text(payload["view"]["private_metadata"])
    try:
        _decide(user, seen, Decision.REJECT, reason)
    except Exception as error:
        # The form has closed, so the reason is given back.
        _explain(error, _message(seen).destination.channel, user, "Your reason was:", reason)


def _ask_for_reason(user: str, seen: Seen, trigger: str) -> None:
    person, message = _look_up(user, seen)
    _check_current(message, seen)
    if bar := eligibility.bar_to_rejecting(message.call, person):
        raise bar
    try:
        api.request("views_open", trigger_id=trigger, view=reason_form(message.call, seen))
    except api.Refused as refusal:
        if refusal.code != "exchanged_trigger_id":  # That is a press delivered twice.
            raise Conflict(f"The form did not open. {refusal} Press Reject again.") from None


def _decide(user: str, seen: Seen, decision: str, reason: str = "") -> None:
    person, message = _look_up(user, seen)
    call = message.call
    if _was_counted(call, person, seen, decision):
        return
    try:
        _check_current(message, seen)
        damaged_payloads.load(call)
        if decision == Decision.APPROVE and (bar := Layout(message, call).bar_to_approving()):
            raise Conflict(bar)
        deciding.decide(call.id, decision, digest=seen.digest, by=person, comment=reason, via=_VIA)
    except Conflict:
        # Another server may have been given the same press at the same time.
        if not _was_counted(call, person, seen, decision):
            raise


def _was_counted(call: Call, person: Person, seen: Seen, decision: str) -> bool:
    """Return whether the person has decided so since the message was laid out.

    An approval that has lapsed counts here too, or a press delivered again would renew it.
    """
    later = call.decisions.order_by("seq").values_list("reviewer", "decision")[seen.decisions :]
    return (person.pk, decision) in later


def _look_up(user: str, seen: Seen) -> tuple[Person, SlackMessage]:
    person = Person.objects.filter(slack_id=user).first() if user else None
    if person is None:
        where = link("/account/slack")
        raise Forbidden(f"Your Slack account is not linked to Toolhub. Link it at {where}")
    message = _message(seen)
    message.call = find_call(eligibility.as_reviewer(person), message.call_id)
    return person, message


def _message(seen: Seen) -> SlackMessage:
    try:
        return SlackMessage.objects.select_related("destination").get(id=seen.message)
    except SlackMessage.DoesNotExist:
        raise NotFound("This installation of Toolhub does not know this message.") from None


def _check_current(message: SlackMessage, seen: Seen) -> None:
    """Refuse a press of a message that is out of date, and have that message updated."""
    call = message.call
    if not message.destination.shows(call):
        why = "This call can no longer be decided in this channel."
    elif call.status != Status.PENDING:
        why = f"This call is no longer pending: its status is {call.status}."
    elif call.digest != seen.digest:
        why = _CHANGED
    else:
        return
    Delivery.objects.create(destination=message.destination, call=call, topic=Topic.CHANGED)
    raise Conflict(why)


def _explain(error: Exception, channel: str, user: str, *more: str) -> None:
    """Tell this user alone why their press did not count."""
    if isinstance(error, Refusal):
        text = f"Your press did not count. {error}"
    else:
        logger.error("A press in Slack failed.", exc_info=error)
        text = "Toolhub failed, and your press may not have counted. Open the call to see."
    blocks = [section(one) for one in (text, *more)]
    alert = "Toolhub could not take your decision."
    api.request("chat_postEphemeral", channel=channel, user=user, text=alert, blocks=blocks)
