"""A reviewer's change to a pending call's arguments."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from agents.models import Caller, Person
from approvals import deciding
from approvals.eligibility import as_reviewer, bar_to_approving, bar_to_editing
from toolhub.calls import catalogue, duplicates, frozen, rejudging
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.refusals import Conflict, Refusal
from toolhub.calls.submission import check_readable, context_for
from toolhub.calls.verdicts import Verdict
from toolhub.tools import jsontext
from toolhub.tools.screening import Screening, screen_parsed
from toolhub.tools.updating import replaced, with_secrets


def edit(
    call_id: UUID,
    arguments: Any,
    *,
    digest: str,
    by: Caller,
    comment: str = "",
    approving: str | None = None,
) -> Call:
    """Replace the arguments, and approve them if the editor has seen all that an approver must.

    Earlier votes lapse. An edit that is invalid or would be denied raises, and changes nothing.
    With `approving`, the edit counts as an approval only if that is the digest it comes to.
    """
    editor = as_reviewer(by)
    screening = _screen(call_id, arguments, digest, editor)
    if screening is None:
        return deciding.decide(call_id, Decision.APPROVE, digest=digest, by=by, comment=comment)
    with deciding.still_open(call_id, digest) as call:
        _apply(call, screening, editor, comment, approving)
    return call


def rehearse(call_id: UUID, arguments: Any, *, digest: str, by: Caller) -> Call:
    """The call as `edit` would leave it, for showing. Nothing is stored."""
    editor = as_reviewer(by)
    screening = _screen(call_id, arguments, digest, editor)
    with deciding.still_open(call_id, digest) as call:
        if screening:
            _apply(call, screening, editor, "")
        transaction.set_rollback(True)
    return call


def _screen(call_id: UUID, arguments: Any, digest: str, editor: Person) -> Screening | None:
    """Run the tool's checks on the edit, outside any transaction. None if it is no edit."""
    with deciding.still_open(call_id, digest) as call:
        _check_may_edit(call, editor)
        submitted, before = frozen.unseal(call)
    tool = catalogue.offered().get(call.tool)
    if tool is None or tool.definition.behaviour != call.definition.behaviour:
        raise Conflict("This call's tool has changed or been removed, so it cannot be edited.")
    check_readable(arguments)
    wanted = with_secrets(duplicates.as_sent(arguments), call.read(Kind.ARGUMENTS), before)
    after = replaced(tool.input, submitted, before, wanted, settings.MAX_NESTING)
    if jsontext.same(after.frozen, before):
        return None
    ctx = context_for(call, tool, call.read(Kind.CONTEXT, {}))
    return screen_parsed(tool, after, ctx, settings.MAX_NESTING)


def _check_may_edit(call: Call, editor: Person) -> None:
    if bar := bar_to_editing(call, editor):
        raise bar
    if call.definition.asks_questions:
        raise Refusal("A question cannot be edited. Answer it, or reject it.")


def _apply(
    call: Call, screening: Screening, editor: Person, comment: str, approving: str | None = None
) -> None:
    _check_may_edit(call, editor)
    verdict = rejudging.verdict_on(call, screening)
    _check_not_denied(verdict)
    said = deciding.commented(comment)
    rejudging.refreeze(call, screening, verdict, "edited", editor.actor, {}, said, edited=True)
    # A preview, or a permission check's own change, is something that the editor has not seen.
    is_as_seen = not screening.was_updated and approving in (None, call.digest)
    if is_as_seen and not bar_to_approving(call, editor):
        deciding.vote(call, editor, Decision.APPROVE, said)


def _check_not_denied(verdict: Verdict) -> None:
    if verdict.effect == "deny":
        raise Refusal(f"This edit would be denied, so nothing changed. {' '.join(verdict.reasons)}")
