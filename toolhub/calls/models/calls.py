"""Define a call, and the payloads, decisions and progress notes that belong to it."""

import json
import os
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from toolhub.calls.fields import JSONText
from toolhub.calls.models.installation import ToolVersion, definition_of
from toolhub.calls.review.requirements import Requirement
from toolhub.calls.search import tokenizer
from toolhub.calls.status import UNFINISHED, Status
from toolhub.database.statements import Select, new
from toolhub.tools import jsontext
from toolhub.tools.tool import Definition, Options

if TYPE_CHECKING:
    _OptionalText = models.TextField[str | None, str | None]
else:
    _OptionalText = models.TextField


def new_id() -> uuid.UUID:
    """Return a version 7 UUID. Ids sort by time, so one index serves both order and paging."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    head = milliseconds << 16 | 0x7000 | rest * 4096 // 1_000_000
    return uuid.UUID(int=head << 64 | 1 << 63 | int.from_bytes(os.urandom(8)) >> 2)


def first_id_at(moment: datetime) -> uuid.UUID:
    """Return the lowest id that can be made in the millisecond of `moment`."""
    return uuid.UUID(int=max(int(moment.timestamp() * 1000), 0) << 80)


def time_of(call_id: uuid.UUID) -> datetime:
    """Return the millisecond in which an id was made."""
    return datetime.fromtimestamp((call_id.int >> 80) / 1000, UTC)


class RunBy(models.TextChoices):
    TOOLHUB = "toolhub"
    CALLER = "caller"


MAY_HAVE_CHANGED_THINGS = Q(read_only=None) & (Q(started_at__isnull=False) | Q(settled=True))
"""This matches the calls that can make a fact stale. A restore can hide that a call started."""

WAS_HELD = Q(held_at__isnull=False, finished_at__isnull=False)
"""This matches the calls that waited for review, and have finished."""


class Call(models.Model):
    """A call's present state. Only `toolhub.calls.transitions` changes what is on the record."""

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

    # A call that its caller runs may say that nobody need settle it if it is never reported.
    run_by = models.CharField(max_length=8, choices=RunBy, default="toolhub", db_default="toolhub")
    outcome_optional = models.BooleanField(default=False, db_default=False)

    # These say what the call needs before it may run. `held_at` is when it became pending.
    needs_approval = models.BooleanField(default=True)
    requirements = JSONText(default=list)
    rules = JSONText(default=list)  # Every rule that has decided on it at any time, sorted.
    grant = models.ForeignKey("Grant", models.PROTECT, null=True, related_name="calls")
    held_at = models.DateTimeField(null=True)
    escalates_at = models.DateTimeField(null=True)
    reviewed = models.BooleanField(default=False)
    edited = models.BooleanField(default=False)

    # After `unknown`, these say whether a person set the status, and whether a late outcome that
    # no admin has yet seen contradicts it.
    settled = models.BooleanField(default=False)
    contradicted = models.BooleanField(default=False)

    # With a preview, `digest` covers it as well as `frozen_digest`. `returns` counts the attempts
    # that went back to review, before the tool started, because the preview had changed.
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

    # These are the number and hash of the call's last event, and the salt of its payloads' hashes.
    revision = models.PositiveIntegerField(default=0)
    head = models.CharField(max_length=64)
    salt = models.CharField(max_length=32)

    # These are keyed hashes of the tool and arguments as first sent, of the tool's own key, and of
    # each name in `on_behalf_of`.
    fingerprint = models.CharField(max_length=64)
    tool_key = models.CharField(max_length=64, blank=True)
    behalf = models.TextField(blank=True)
    # This keyed hash of the agent and its `conversation_id` outlives erasure.
    conversation = models.CharField(max_length=32, null=True)  # noqa: DJ001

    # The rest is bookkeeping, which is not on the record.
    read_only = models.BooleanField(null=True)  # It is true or null, as for calls from before it.
    checked_policy = models.PositiveIntegerField(default=0)
    # This was its agent's team when the call was last judged, or added to the overview's sums.
    checked_team = models.CharField(max_length=64, blank=True, default="", db_default="")
    asked = models.TextField(null=True)  # noqa: DJ001  It has `asked_groups`, sorted, with spaces.
    preview_tries = models.PositiveSmallIntegerField(default=0)
    preview_until = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)
    dispatches = models.PositiveIntegerField(default=0)
    worker_id = models.UUIDField(null=True)
    pid = models.PositiveIntegerField(null=True)
    lease_until = models.DateTimeField(null=True)
    # For a caller's attempt, these are its lease's length, and hashes of its claim and its report.
    lease_seconds = models.PositiveIntegerField(default=0, db_default=0)
    claim = models.CharField(max_length=64, blank=True, default="", db_default="")
    report = models.CharField(max_length=64, blank=True, default="", db_default="")
    # Until then, an attempt that was given up on may still be running, and keeps its slot.
    held_until = models.DateTimeField(null=True)
    # The overview's sums count the call under this status.
    summed_as = models.CharField(max_length=12, blank=True, default="", db_default="")
    # With traces on, this is the `traceparent` of its first span, a space, and any `tracestate`.
    trace = models.TextField(null=True)  # noqa: DJ001

    first_span: Any = None
    """That span, in the process that is accepting the call."""
    is_listened_to = True
    """False if this transaction has found that `hooks.after_event_if_any` can be skipped."""
    damaged: tuple[str, ...] = ()
    """The kinds of payload that were found damaged, if `damaged_payloads` has looked."""

    class Meta:
        indexes = [
            models.Index(fields=["status", "id"], name="call_by_status"),
            models.Index(fields=["agent", "id"], name="call_by_agent"),
            models.Index(fields=["tool", "id"], name="call_by_tool"),
            models.Index(fields=["agent", "status", "id"], name="call_by_agent_status"),
            models.Index(fields=["rules", "id"], name="call_by_rules"),
            models.Index(fields=["id", "status", "settled"], condition=WAS_HELD, name="call_held"),
            models.Index(
                fields=["fingerprint"], condition=Q(status="rejected"), name="call_rejected"
            ),
            models.Index(
                fields=["finished_at"],
                condition=Q(finished_at__isnull=False) & ~Q(summed_as=models.F("status")),
                name="call_unsummed",
            ),
            models.Index(fields=["id"], condition=Q(contradicted=True), name="call_contradicted"),
            models.Index(
                fields=["held_until"], condition=Q(held_until__isnull=False), name="call_holding"
            ),
            models.Index(
                fields=["preview_until"],
                condition=Q(preview_until__isnull=False),
                name="call_previewing",
            ),
            models.Index(
                fields=["agent", "status", "id"],
                condition=Q(status="pending", awaits_preview=True),
                name="call_to_preview",
            ),
            # Facts and `earlier` are read through these.
            models.Index(
                fields=["finished_at"], condition=MAY_HAVE_CHANGED_THINGS, name="call_changing"
            ),
            models.Index(
                fields=["status"],
                condition=Q(status="unknown", erased_at=None, outcome_optional=False),
                name="call_in_doubt",
            ),
            models.Index(fields=["id"], condition=Q(erased_at__isnull=False), name="call_erased"),
            models.Index(
                fields=["conversation", "id"],
                condition=Q(conversation__isnull=False),
                name="call_by_conversation",
            ),
            models.Index(
                fields=["asked", "id"], condition=Q(asked__isnull=False), name="call_by_asked"
            ),
            models.Index(
                fields=["agent", "checked_team"], condition=Q(summed_as__gt=""), name="call_summed"
            ),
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
        """Return the groups whose decision is awaited. "" stands for every reviewer."""
        awaited = [one for one in self.required if not one.met]
        return {group for one in awaited for group in one.groups or [""]}

    @property
    def asked_groups(self) -> set[str]:
        """Return the groups that see the call because a rule asks them, whatever its team."""
        return set((self.asked or "").split())

    @property
    def may_be_refused(self) -> bool:
        """Return whether a preview that is still to come may deny it. Nobody is asked till then."""
        return self.awaits_preview and self.options.preview_refuses

    @property
    def required(self) -> list[Requirement]:
        return [Requirement(**one) for one in self.requirements]

    @property
    def is_caller_run(self) -> bool:
        return self.run_by == RunBy.CALLER

    @property
    def is_ready_to_claim(self) -> bool:
        return self.is_caller_run and self.status == Status.QUEUED

    @property
    def is_overdue(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def has_started(self) -> bool:
        """Return whether the tool has ever begun. A recheck of its preview does not count."""
        return self.attempt > self.returns

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def definition(self) -> Definition:
        return definition_of(self.version_id)

    @property
    def options(self) -> Options:
        """Return the options of the call's version of its tool. A hook reads as "function"."""
        return self.definition.as_options

    @cached_property
    def stored(self) -> list["Payload"]:
        """Return every payload up to this revision, oldest first."""
        return [one for one in payloads_of(self.id) if one.seq <= self.revision]

    def payload(self, kind: str, *, seq: int | None = None) -> "Payload | None":
        """Return the latest payload of a kind, or the one that event `seq` wrote."""
        for one in reversed(self.stored):
            if one.kind == kind and seq in (None, one.seq):
                return one
        return None

    def read(self, kind: str, default: Any = None, *, seq: int | None = None) -> Any:
        payload = self.payload(kind, seq=seq)
        return payload.value if payload else default

    @cached_property
    def votes(self) -> list["Decision"]:
        """Return every decision, oldest first, including those that no longer count."""
        found = decisions_of(self.id) if self.reviewed else []
        return [one for one in found if one.seq <= self.revision]


class Kind(models.TextChoices):
    """The kinds of content that a payload can have."""

    ARGUMENTS = "arguments"  # the frozen value, with secrets masked
    ENCRYPTED = "sealed"  # what was submitted, and the secrets
    REPAIRS = "repairs"
    REASON = "reason"
    CONTEXT = "context"
    VERDICT = "verdict"  # why the call was allowed, denied or sent to review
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
    """A payload's terms in the search index. They are written and erased with its row."""

    def pre_save(self, model_instance: Any, add: bool) -> str | None:
        known = model_instance.terms if add else None
        return known or _terms_of(model_instance.kind, model_instance.text)


def _terms_of(kind: str, text: str) -> str | None:
    # Agents search too, and must not learn by guessing what another tool's preview holds.
    is_for_people = kind == Kind.PREVIEW and text.startswith('{"by":')
    return tokenizer.indexed(text) if kind in SEARCHED and not is_for_people else None


class Payload(models.Model):
    """Content that may be personal, kept apart from events so that it can be erased.

    Event `seq` of the call has its salted hash.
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

    @classmethod
    def encode(cls, call_id: uuid.UUID, content: Mapping[Any, Any]) -> dict[Any, "Payload"]:
        """Return an unsaved row for each kind of content. A value that is a row already is kept.

        Calling this before a transaction shortens it, which on SQLite helps every other writer.
        """
        rows = dict(content)
        for kind, value in content.items():
            if not isinstance(value, cls):
                text = jsontext.dumps(value)
                columns = {"size": len(text), "text": text, "terms": _terms_of(kind, text)}
                rows[kind] = new(cls, call_id=call_id, kind=str(kind), **columns)
        return rows

    @cached_property
    def value(self) -> Any:
        value = json.loads(self.text)
        if "\\ud" in self.text or "\\uD" in self.text:
            # Half a surrogate pair is damage. Fail here, and not in the middle of a reply.
            json.dumps(value, ensure_ascii=False).encode()
        return value


class Decision(models.Model):
    """A reviewer's decision on one digest of a call. Event `seq` records it, with any comment."""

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
    # How many seconds earlier the reviewer had proved who they are, if they had.
    confirmed_ago = models.PositiveIntegerField(null=True)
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


payloads_of = Select(lambda call: Payload.objects.filter(call=call).defer("terms").order_by("seq"))
decisions_of = Select(
    lambda call: Decision.objects.filter(call=call).select_related("reviewer").order_by("seq")
)
