"""Notifications and their outbox, and what the figures of oversight are made from."""

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from toolhub.calls import crypto
from toolhub.calls.fields import JSONText
from toolhub.calls.models import Call
from toolhub.calls.models.calls import new_id


class Topic(models.TextChoices):
    """People are told of the first three. The rest are the types of webhook."""

    ARRIVED = "arrived", "Arrived"
    RETURNED = "returned", "Came back"
    EXPIRING = "expiring", "Expires soon"
    PENDING = "call.pending", "call.pending"
    DECIDED = "call.decided", "call.decided"
    FINISHED = "call.finished", "call.finished"
    TEST = "test", "Test"


class Destination(models.Model):
    """An apprise URL for a `group` ("" is all reviewers), or a webhook for one `agent` or all.

    A removed one loses its secrets but keeps its row, so that no call's commit can fail on it.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    name = models.CharField(max_length=80)
    is_webhook = models.BooleanField(default=False)
    group = models.CharField(max_length=64, blank=True)
    agent = models.ForeignKey("agents.Agent", models.PROTECT, null=True, related_name="+")
    topics = JSONText(default=list)
    masked_url = models.CharField(max_length=300)
    sealed = models.TextField()
    is_removed = models.BooleanField(default=False)

    # Nobody may start sending before this: it is both a sender's lease and the pause after it.
    free_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    def seal(self, **secrets: str) -> None:
        self.sealed = crypto.encrypt(secrets, owner=f"destination:{self.id}")

    def unseal(self) -> dict[str, str]:
        """The `url` and, for a webhook, the signing `secret`."""
        return dict(crypto.decrypt(self.sealed, owner=f"destination:{self.id}"))


class State(models.TextChoices):
    WAITING = "waiting"
    SENT = "sent"
    FAILED = "failed"
    DROPPED = "dropped"


class Delivery(models.Model):
    """One thing to tell one destination: in the outbox while it waits, and then in the log."""

    id = models.UUIDField(primary_key=True, default=new_id)
    destination = models.ForeignKey(
        Destination, models.PROTECT, related_name="deliveries", db_index=False
    )
    call = models.ForeignKey(Call, models.CASCADE, null=True, related_name="+")
    topic = models.CharField(max_length=16, choices=Topic)
    data = JSONText(default=dict)
    state = models.CharField(max_length=8, choices=State, default=State.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    detail = models.CharField(max_length=200, blank=True)
    due_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["state", "due_at"], name="delivery_by_due"),
            models.Index(fields=["destination", "state", "due_at"], name="delivery_by_lane"),
            models.Index(fields=["changed_at"], name="delivery_by_change"),
        ]

    def __str__(self) -> str:
        return f"{self.topic} {self.id}"


UNSENT_REMINDER = Q(topic=Topic.EXPIRING, state=State.WAITING, attempts=0)


class Opening(models.Model):
    """A reviewer's first sight of a pending call, and their decision if they made it there."""

    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False)
    reviewer = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, related_name="+", db_index=False
    )
    opened_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "reviewer"], name="opening_once")]

    def __str__(self) -> str:
        return f"{self.call_id} by {self.reviewer_id}"


class Dimension(models.TextChoices):
    """What the name of a sum names."""

    ALL = "all"
    TOOL = "tool"
    AGENT = "agent"
    REVIEWER = "reviewer"
    RULE = "rule"
    UNRULED = "unruled"  # A tool, for the calls that it held itself.
    WAITS = "waits"  # A tool, for the waits that only /metrics shows. Kept for all time alone.


class Sum(models.Model):
    """The counts of one subject's finished calls that were submitted in one block of time.

    It holds nothing of their content, so erasing a call leaves it as it is.
    """

    dimension = models.CharField(max_length=8, choices=Dimension)
    span = models.PositiveIntegerField()
    start = models.BigIntegerField()
    name = models.TextField(blank=True)
    counts = JSONText(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dimension", "span", "start", "name"], name="sum_place")
        ]

    def __str__(self) -> str:
        return f"{self.dimension} {self.name} {self.start}+{self.span}"
