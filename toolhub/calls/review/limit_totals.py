"""Count past calls towards a policy's new limits, so that none starts from nothing."""

from datetime import timedelta
from itertools import islice
from uuid import UUID

from django.db.models import Q, Sum
from django.db.models.functions import Left
from django.utils import timezone

from toolhub.calls import damaged_payloads, policies
from toolhub.calls.models import Call, Kind, Payload, Tally
from toolhub.calls.models.calls import first_id_at
from toolhub.calls.preloading import preload
from toolhub.calls.review import limits, staleness
from toolhub.calls.review.earlier_calls import EarlierCalls
from toolhub.policy.cel.budget import Budget
from toolhub.policy.evaluation import Policy
from toolhub.policy.variables import Variables

_CALLS_AT_ONCE = 100
_READ = [Kind.ARGUMENTS, Kind.CONTEXT]
_CLOCKS_DIFFER_BY = timedelta(minutes=1)
# A call gets its id before its tool's hooks run, and is created after them.
_HOOKS_TAKE = timedelta(days=1)
# No more than this is evaluated while every submission waits.
_LAST_CHARACTERS = 64 * 1024
_LAST_STEPS = 50_000


class Recount:
    """Counts past calls towards the limits that `policy` has and the one in force lacks."""

    def __init__(self, policy: Policy) -> None:
        current, now = policies.in_force(), timezone.now()
        self.replaces = current.number
        known = {(one.meter, one.limit.window) for one in current.policy.rules if one.limit}
        new = {
            rule: rule.limit.window
            for rule in policy.rules
            if rule.limit and (rule.meter, rule.limit.window) not in known
        }
        self._policy = Policy(new)
        unkept = {rule.meter for rule in new} - {meter for meter, _ in known}
        self._unkept = [meter[: limits.RULE_DIGITS] for meter in unkept]
        """The meters that an edit does not bring up to date by itself."""
        since = now - max(new.values(), default=timedelta())
        self._past = staleness.Past(since)
        window = Call.objects.filter(
            id__gte=first_id_at(since - _HOOKS_TAKE), created_at__gte=since
        )
        window = window if new else window.none()
        # A call that is submitted or edited from now on also finishes from now on.
        may_change = Q(finished_at=None) | Q(finished_at__gte=now - _CLOCKS_DIFFER_BY)
        self._recent, self._finished = window.filter(may_change), window.exclude(may_change)
        self._counted: dict[UUID, str] = {}
        """The recent calls that have been counted, each with the digest that it had."""

    def count_finished(self) -> None:
        """Count the calls that ended before this began. Never call this inside a transaction."""
        calls = self._finished.select_related("agent").order_by("id").iterator()
        while some := list(islice(calls, _CALLS_AT_ONCE)):
            self._count(some)

    def count_recent(self) -> None:
        """Count the calls that are new or edited since last time, also outside a transaction."""
        ids = self._uncounted()
        for start in range(0, len(ids), _CALLS_AT_ONCE):
            self._count_again(ids[start : start + _CALLS_AT_ONCE])

    def count_last(self) -> bool:
        """Keep any call from being judged until the commit, and count those that are left.

        Return False if that would be too much work for a transaction.
        """
        if self._policy.rules:
            policies.block_judging()
        if not (ids := self._uncounted()):
            return True
        if len(ids) > _CALLS_AT_ONCE or _size_of(ids) > _LAST_CHARACTERS:
            return False
        return self._count_again(ids, Budget(_LAST_STEPS))

    def _uncounted(self) -> list[UUID]:
        rows = self._recent.order_by("id").values_list("id", "frozen_digest", "tool", "agent__name")
        return [
            call_id
            for call_id, digest, tool, agent in rows
            if self._counted.get(call_id) != digest and self._policy.limited(tool, agent)
        ]

    def _count_again(self, ids: list[UUID], budget: Budget | None = None) -> bool:
        calls = list(Call.objects.filter(id__in=ids).select_related("agent").order_by("id"))
        if is_done := self._count(calls, budget):
            self._counted.update((call.id, call.frozen_digest) for call in calls)
        return is_done

    def _count(self, calls: list[Call], budget: Budget | None = None) -> bool:
        calls = [call for call in calls if self._policy.limited(call.tool, call.agent.name)]
        preload(calls, kinds=_READ)
        tallies = [
            tally
            for call in calls
            for tally in limits.tallies(
                call, self._policy.match(_variables(call, self._past), budget), call.created_at
            )
        ]
        if budget and budget.has_run_out:
            return False
        if edited := [call.id for call in calls if call.id in self._counted]:
            counted = Tally.objects.alias(rule=Left("meter", limits.RULE_DIGITS))
            counted.filter(call__in=edited, rule__in=self._unkept).delete()
        Tally.objects.bulk_create(tallies, ignore_conflicts=True)
        return True


def _size_of(ids: list[UUID]) -> int:
    payloads = Payload.objects.filter(call__in=ids, kind__in=_READ)
    return payloads.aggregate(total=Sum("size"))["total"] or 0


@damaged_payloads.tolerated
def _variables(call: Call, past: staleness.Past) -> Variables:
    arguments, context = call.read(Kind.ARGUMENTS, {}), call.read(Kind.CONTEXT, {})
    schema = call.definition.input_schema
    history = EarlierCalls(call.id, call.agent_id, call.run_by, context, call.created_at, past=past)
    said = call.tool, call.agent.name, arguments, context
    return Variables(*said, call.created_at, schema, history=history)
