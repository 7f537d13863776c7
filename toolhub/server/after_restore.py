"""End unfinished work after a restore, since anything may have happened after the backup."""

from django.db.models import QuerySet
from django.utils import timezone

from agents.runs import transitions
from agents.runs.models import UNFINISHED as UNFINISHED_RUNS
from agents.runs.models import Run, RunStatus
from approvals import granting
from approvals.models import Delivery
from approvals.notifications import sending
from toolhub.audit.actors import Actor
from toolhub.calls.models import Call, Grant, Kind
from toolhub.calls.review import grants
from toolhub.calls.status import ON_RESTORE, UNFINISHED, Status
from toolhub.calls.transitions import locked, transition

RESTORED = "Restored"

_STATES: dict[str, str] = {
    Status.PENDING: "still waited for a person, but it may have been approved and run since",
    Status.QUEUED: "still waited for a worker, but it may have run since",
    Status.RUNNING: "was running",
}


def end_unfinished_work(*, actor: Actor) -> tuple[int, int, int]:
    """Make calls unknown, cancel runs and revoke grants, and return how many of each."""
    calls = mark_unknown(Call.objects.filter(status__in=UNFINISHED), actor=actor)
    return calls, cancel_runs(actor=actor), revoke_grants(actor=actor)


def mark_unknown(calls: QuerySet[Call], *, actor: Actor) -> int:
    """Make these unfinished calls `unknown`, even those that are safe to repeat."""
    sending.drop(Delivery.objects.filter(call__in=calls), "A backup was restored.")
    ids = list(calls.order_by("id").values_list("id", flat=True))
    for call_id in ids:
        with locked(call_id) as call:
            state = _STATES[call.status]
            message = f"Toolhub was restored from a backup in which this call {state}."
            transition(
                call,
                to=Status.UNKNOWN,
                moves=ON_RESTORE,
                actor=actor,
                # Limits, keys and retries count a call that has had an attempt, as this one may.
                attempt=max(call.attempt, call.returns + 1),
                payloads={Kind.ERROR: {"type": RESTORED, "message": message}},
                data={"cause": f"a backup was restored in which it {state}"},
            )
    return len(ids)


def cancel_runs(*, actor: Actor) -> int:
    ids = list(Run.objects.filter(status__in=UNFINISHED_RUNS).values_list("id", flat=True))
    why = "Toolhub was restored from a backup in which this run had not ended."
    for run_id in ids:
        with transitions.locked(run_id) as run:
            transitions.end(run, RunStatus.CANCELLED, actor=actor, error_type=RESTORED, error=why)
    return len(ids)


def revoke_grants(*, actor: Actor) -> int:
    """Revoke every active grant, since each may have been used up or revoked after the backup."""
    active = Grant.objects.filter(grants.is_usable(timezone.now()))
    ids = list(active.values_list("id", flat=True))
    for grant_id in ids:
        granting.revoke_grant(grant_id, actor=actor)
    return len(ids)
