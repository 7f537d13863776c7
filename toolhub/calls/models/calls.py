"""Calls, and what belongs to one."""

import json
import os
import time
import uuid
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from toolhub.calls import words
from toolhub.calls.fields import JSONText
from toolhub.calls.models.installation import ToolVersion, definition_of
from toolhub.calls.requirements import Requirement
from toolhub.calls.status import UNFINISHED, Status
from toolhub.database.statements import Select
from toolhub.tools.tool import Definition, Options

if TYPE_CHECKING:
    _OptionalText = models.TextField[str | None, str | None]
else:
    _OptionalText = models.TextField


def new_id() -> uuid.UUID:
    """A version 7 UUID. Ids sort by time, so one index serves both order and paging."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    head = milliseconds << 16 | 0x7000 | rest * 4096 // 1_000_000
    return uuid.UUID(int=head << 64 | 1 << 63 | int.from_bytes(os.urandom(8)) >> 2)


def first_id_at(moment: datetime) -> uuid.UUID:
    """The lowest id that can be made in the millisecond of `moment`."""
    return uuid.UUID(int=max(int(moment.timestamp() * 1000), 0) << 80)


class Call(models.Model):
    """Where a call stands. Only `toolhub.calls.transitions` changes what is on the record."""

    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey("agents.Agent", models.PROTECT, related_name="calls", db_index=False)
    tool = models.CharField(max_length=64)
    version = models.ForeignKey(ToolVersion, models.PROTECT, related_name="+", db_index=False)
    status = models.CharField(max_length=12, choices=Status)
    digest = models.CharField(max_length=64)
    attempt = models.PositiveSmallIntegerField(default=0)
    result_truncated = models.BooleanField(default=False)
    batch = models.ForeignKey("Batch", models.PROTECT, null=True, related_name="calls")
    stage = models.PositiveIntegerField(default=0)
    retry_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="retries")

    # What it takes for the call to run.
    needs_approval = models.BooleanField(default=True)
    requirements = JSONText(default=list)
    rules = JSONText(default=list)  # Every rule that has decided on it at any time, sorted.
    grant = models.ForeignKey("Grant", models.PROTECT, null=True, related_name="calls")
    held_at = models.DateTimeField(null=True)
    escalates_at = models.DateTimeField(null=True)
    reviewed = models.BooleanField(default=False)
    edited = models.BooleanField(default=False)

    # After `unknown`: whether the status is a person's word, and whether an outcome has since
    # arrived that says otherwise and that no admin has yet seen.
    settled = models.BooleanField(default=False)
    contradicted = models.BooleanField(default=False)

    # With a preview, `digest` covers it as well as `frozen_digest`.
    frozen_digest = models.CharField(max_length=64)
    awaits_preview = models.BooleanField(default=False)
    returns = models.PositiveSmallIntegerField(default=0)
    lock = models.CharField(max_length=80, blank=True)

    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    cancel_requested_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)

    # The end of this call's chain of events, and the salt of the digests in them.
    revision = models.PositiveIntegerField(default=0)
    head = models.CharField(max_length=64)
    salt = models.CharField(max_length=32)

    # Keyed hashes: of the tool and arguments as first sent, of the tool's own key, and of each
    # name in `on_behalf_of`.
    fingerprint = models.CharField(max_length=64)
    tool_key = models.CharField(max_length=64, blank=True)
    behalf = models.TextField(blank=True)

    # Bookkeeping, which is not on the record.
    checked_policy = models.PositiveIntegerField(default=0)
    preview_tries = models.PositiveSmallIntegerField(default=0)
    preview_until = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)
    dispatches = models.PositiveIntegerField(default=0)
    worker_id = models.UUIDField(null=True)
    pid = models.PositiveIntegerField(null=True)
    lease_until = models.DateTimeField(null=True)
    # The status under which the overview's sums count it.
    summed_as = models.CharField(max_length=12, blank=True, default="", db_default="")

    class Meta:
        indexes = [
            models.Index(fields=["status", "id"], name="call_by_status"),
            models.Index(fields=["agent", "id"], name="call_by_agent"),
            models.Index(fields=["tool", "id"], name="call_by_tool"),
            models.Index(fields=["agent", "status", "id"], name="call_by_agent_status"),
            models.Index(fields=["rules", "id"], name="call_by_rules"),
            models.Index(
                fields=["fingerprint"], condition=Q(status="rejected"), name="call_rejected"
            ),
            models.Index(
                fields=["finished_at"],
                condition=Q(finished_at__isnull=False) & ~Q(summed_as=models.F("status")),
                name="call_unsummed",
            ),
            models.Index(fields=["id"], condition=Q(contradicted=True), name="call_contradicted"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["tool_key"], condition=Q(tool_key__gt=""), name="call_tool_key"
            )
        ]

    def __str__(self) -> str:
        return f"{self.tool} {self.id}"

    def get_absolute_url(self) -> str:
        return f"/calls/{self.id}"

    @property
    def chain(self) -> str:
        return f"call:{self.id}"

    @property
    def audiences(self) -> set[str]:
        """The groups whose decision is awaited. "" stands for every reviewer."""
        awaited = [one for one in self.required if not one.met]
        return {group for one in awaited for group in one.groups or [""]}

    @property
    def required(self) -> list[Requirement]:
        return [Requirement(**one) for one in self.requirements]

    @property
    def is_overdue(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def has_started(self) -> bool:
        """Whether the tool itself has ever begun. A recheck of its preview does not count."""
        return self.attempt > self.returns

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def definition(self) -> Definition:
        return definition_of(self.version_id)

    @property
    def options(self) -> Options:
        """The options of the call's version of its tool. A hook reads as the word "function"."""
        return self.definition.as_options

    @cached_property
    def stored(self) -> list["Payload"]:
        """Every payload up to this revision, oldest first."""
        return _payloads(self.id, self.revision)

    def payload(self, kind: str, *, seq: int | None = None) -> "Payload | None":
        """The latest payload of a kind, or the one that event `seq` wrote."""
        for one in reversed(self.stored):
            if one.kind == kind and seq in (None, one.seq):
                return one
        return None

    def read(self, kind: str, default: Any = None, *, seq: int | None = None) -> Any:
        payload = self.payload(kind, seq=seq)
        return payload.value if payload else default

    @cached_property
    def votes(self) -> list["Decision"]:
        """Every decision, lapsed or not, oldest first."""
        return _decisions(self.id, self.revision) if self.reviewed else []


class Kind(models.TextChoices):
    """What a payload holds."""

    ARGUMENTS = "arguments"  # the frozen value, with secrets masked
    SEALED = "sealed"  # encrypted: what was submitted, and the secrets
    REPAIRS = "repairs"
    REASON = "reason"
    CONTEXT = "context"
    VERDICT = "verdict"  # why the call was held, denied or let through
    PREVIEW = "preview"
    COMMENT = "comment"
    ANSWERS = "answers"
    RESULT = "result"
    ERROR = "error"
    TRACEBACK = "traceback"
    LATE = "late"  # the outcome of an attempt that had been given up on


SEARCHED = {
    *(Kind.ARGUMENTS, Kind.REASON, Kind.CONTEXT, Kind.PREVIEW),
    *(Kind.COMMENT, Kind.ANSWERS, Kind.RESULT, Kind.ERROR),
}


class Terms(_OptionalText):
    """What the search index holds of a payload. It is written and erased with its row."""

    def pre_save(self, model_instance: Any, add: bool) -> str | None:
        return words.indexed(model_instance.text) if model_instance.kind in SEARCHED else None


class Payload(models.Model):
    """Content that may be personal, kept apart so that it can be erased and the chain remain.

    Event `seq` of the call holds its salted digest.
    """

    call = models.ForeignKey(Call, models.PROTECT, related_name="payloads", db_index=False)
    seq = models.PositiveIntegerField()
    kind = models.CharField(max_length=16)
    size = models.PositiveIntegerField()
    text = models.TextField()
    terms = Terms(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["call", "seq", "kind"], name="payload_place")
        ]

    def __str__(self) -> str:
        return f"{self.kind} #{self.seq}"

    @cached_property
    def value(self) -> Any:
        return json.loads(self.text)


class Decision(models.Model):
    """A reviewer's word on one digest of a call. Event `seq` records it, with any comment."""

    APPROVE = "approve"
    REJECT = "reject"

    call = models.ForeignKey(Call, models.PROTECT, related_name="decisions", db_index=False)
    seq = models.PositiveIntegerField()
    reviewer = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, related_name="decisions", db_index=False
    )
    decision = models.CharField(max_length=8, choices=[(APPROVE, "Approve"), (REJECT, "Reject")])
    digest = models.CharField(max_length=64)
    groups = JSONText()
    lapsed = models.BooleanField(default=False)
    created_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["reviewer", "call"], name="decision_by_reviewer")]
        constraints = [models.UniqueConstraint(fields=["call", "seq"], name="decision_place")]

    def __str__(self) -> str:
        return f"{self.decision} #{self.seq}"


class Progress(models.Model):
    """A note from a running tool. It is not on the record.

    Events and notes share one count, so that a stream of both resumes from a single number.
    """

    call = models.ForeignKey(Call, models.PROTECT, related_name="progress", db_index=False)
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=12)
    value = JSONText()
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "number"], name="progress_place")]

    def __str__(self) -> str:
        return f"{self.kind} #{self.number}"


_payloads = Select(
    lambda call, seq: Payload.objects.filter(call=call, seq__lte=seq).defer("terms").order_by("seq")
)
_decisions = Select(
    lambda call, seq: (
        Decision.objects.filter(call=call, seq__lte=seq).select_related("reviewer").order_by("seq")
    )
)
