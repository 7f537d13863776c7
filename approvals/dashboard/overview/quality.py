"""Summarise how each rule's calls, and each reviewer's, were decided in one period."""

from dataclasses import dataclass

from django.utils.functional import cached_property

from agents.identity.access import may_audit
from agents.models import Person
from approvals.dashboard.overview.charts import Part, share
from approvals.dashboard.overview.periods import Stretch
from approvals.figures import reading
from approvals.figures.counts import IN_BULK, Counts, Histogram, Timing, total
from approvals.models import Dimension
from toolhub.calls import policies
from toolhub.history.reviews import ANY, Review

HASTY_SECONDS = 5
ENOUGH = 10

_TONES = {
    Review.APPROVED: "done",
    Review.EDITED: "doubtful",
    Review.REJECTED: "refused",
    Review.UNDECIDED: "dropped",
}
_FILTERS = {Dimension.RULE: "rule", Dimension.UNRULED: "tool", Dimension.REVIEWER: "reviewer"}


@dataclass(frozen=True)
class Reviewed:
    """This counts the calls that one rule or tool sent for review, or one reviewer acted on."""

    dimension: Dimension
    name: str
    counts: Counts
    stretch: Stretch
    is_gone: bool = False

    @property
    def url(self) -> str:
        return self._calls(ANY)

    def _calls(self, review: str) -> str:
        own = {"held_by": "tool"} if self.dimension == Dimension.UNRULED else {}
        return self.stretch.calls(**{_FILTERS[self.dimension]: self.name}, **own, review=review)

    @property
    def number(self) -> int:
        return total(self.counts, Review)

    @property
    def decided(self) -> int:
        return self.number - self.counts[Review.UNDECIDED]

    @property
    def outcomes(self) -> dict[str, Part]:
        parts = {}
        for review, tone in _TONES.items():
            number = self.counts[review]
            url = self._calls(review.value)
            parts[review.value] = Part(tone, review.title(), number, f"{number:,}", url)
        return parts

    @property
    def approved_share(self) -> str:
        return share(self.counts[Review.APPROVED], self.decided)

    @property
    def in_bulk(self) -> int:
        return self.counts[IN_BULK]

    @cached_property
    def looked(self) -> Histogram:
        return Histogram(self.counts, Timing.LOOKED)

    @property
    def hasty_share(self) -> str:
        return share(self.looked.within(HASTY_SECONDS), self.looked.count)

    @property
    def is_always_approved(self) -> bool:
        return self.counts[Review.APPROVED] == self.decided >= ENOUGH

    @property
    def is_waved_through(self) -> bool:
        """Return whether all were approved, and at least half of enough timed ones in haste."""
        timed, hasty = self.looked.count, self.looked.within(HASTY_SECONDS)
        return self.is_always_approved and 2 * hasty >= timed >= ENOUGH


class Quality:
    """Auditors and admins see every reviewer's figures. A reviewer sees their own."""

    def __init__(self, stretch: Stretch, viewer: Person) -> None:
        self.sees_everyone, sums = may_audit(viewer), reading.visible_sums(viewer)
        in_force = {
            rule.name for rule in policies.in_force().policy.enforced if rule.effect == "ask"
        }

        def rows(dimension: Dimension) -> list[Reviewed]:
            is_rule = dimension == Dimension.RULE
            found = reading.between(dimension, stretch.since, stretch.until, sums)
            return [
                Reviewed(dimension, name, counts, stretch, is_rule and name not in in_force)
                for name, counts in found.items()
            ]

        self.rules = sorted(
            [*rows(Dimension.RULE), *rows(Dimension.UNRULED)],
            key=lambda one: (one.is_gone, not one.is_waved_through, -one.number, one.name),
        )
        # Reviewers are sorted by name, because this is not a ranking.
        everyone = sorted(rows(Dimension.REVIEWER), key=lambda one: one.name.casefold())
        self.reviewers = [one for one in everyone if self.sees_everyone or one.name == viewer.name]

    @property
    def waved_through(self) -> list[Reviewed]:
        return [rule for rule in self.rules if rule.is_waved_through and not rule.is_gone]
