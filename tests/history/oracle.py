"""Every way of searching, against reading each call. It runs on whichever database is set up."""

import random
import re
from datetime import timedelta
from itertools import combinations
from unittest import mock

from django.test import override_settings

from agents.models import Person
from approvals import deciding, editing
from benchmarks import history_writing
from benchmarks.history_copies import order_id
from benchmarks.history_tools import POLICY
from toolhub.audit import sealing
from toolhub.audit.actors import operator
from toolhub.audit.models import Event
from toolhub.calls.actions import cancellation
from toolhub.calls.actions.apply_policy import apply_policy
from toolhub.calls.models import Call
from toolhub.calls.models.calls import SEARCHED
from toolhub.history import event_search, search
from toolhub.history.filter_conditions import review_of
from toolhub.history.filters import Filters
from toolhub.history.reviews import REVIEW_FILTERS, reviews_of
from toolhub.verification.record import verify

CALLS = 240
EDITOR = "demo-reviewer-1"


def passes(call, f):
    texts = " ".join(one.text for one in call.stored if one.kind in SEARCHED).lower()
    texts += f" {call.tool} {call.agent.name}"
    reviewers = [vote.reviewer.name for vote in call.votes] + [EDITOR] * call.edited
    return all(
        [
            *(re.search(rf"(?<![a-z]){word}(?![a-z])", texts) for word in f.q.lower().split()),
            not f.tool or call.tool == f.tool.lower(),
            not f.agent or call.agent.name == f.agent,
            not f.reviewer or f.reviewer in reviewers,
            not f.status or call.status in f.status,
            not f.rule or f.rule.lower() in call.rules,
            not f.batch or call.batch_id == f.batch,
            not f.run or (call.batch_id and call.batch.run_id == f.run),
        ]
    )


def pass_review(calls, reviews, f):
    if not (review := review_of(f)):
        return calls
    return [call for call in calls if call.finished and review._passes(reviews[call.id])]


def is_within(at, f):
    return (not f.since or at >= f.since) and (not f.until or at < f.until)


def some_filters(calls, triples):
    chance, batched = random.Random(0), next(call for call in calls if call.batch_id)
    choices = {
        "q": [
            "delivered",
            "invoice",
            "demo lamp",
            "refunded before",
            order_id(9),
            "absent",
            "demo-agent-7",
            "send_message demo",
        ],
        "since": [calls[200].created_at, calls[90].created_at],
        "until": [calls[30].created_at, calls[80].created_at + timedelta(seconds=1)],
        "tool": ["lookup_order", "REFUND_ORDER", "send_message"],
        "agent": ["demo-agent-0", "demo-agent-7", "nobody"],
        "reviewer": [EDITOR, "demo-reviewer-4"],
        "status": [("succeeded",), ("pending", "rejected"), ("succeeded", "failed")],
        "rule": ["Refunds", "large-refunds", "small-refunds"],
        "review": REVIEW_FILTERS,
        "held_by": ["tool"],
        "batch": [batched.batch_id],
        "run": [batched.batch.run_id],
    }
    yield Filters()
    yield from (Filters(**{name: one}) for name, some in choices.items() for one in some)
    threes = [chance.sample(list(choices)[:-2], 3) for _ in range(triples)]
    for names in *combinations(choices, 2), *threes:
        yield Filters(**{name: chance.choice(choices[name]) for name in names})


def paged_calls(filters):
    cursor = None
    while True:
        page = search.Search(filters).page(cursor, 30)
        yield from (call.id for call in page.calls)
        if not (cursor := page.cursor):
            return


def hurried_calls(filters):
    """As the history page finds them when every step uses up its time."""
    cursor, reached, shown = None, None, 0
    while True:
        found = search.Search(filters)
        page, _ = found.counted_page(cursor, seconds=0, reached=reached, shown=shown)
        yield from (call.id for call in page.calls)
        reached, shown = page.reached, shown + len(page.calls)
        if not reached:
            if not page.cursor:
                return
            assert shown == search.PAGE_SIZE
            cursor, shown = page.cursor, 0


def followed_events(filters):
    stretch = event_search.Stretch([], 0, False)
    while not stretch.is_last:
        stretch = event_search.follow(filters, stretch.end, 150)
        yield from (event.id for event in stretch.events if event.chain.startswith("call:"))


def add_unusual_reviews(by):
    """Cancel calls that were edited or approved, and that their tool held for a time."""
    _, approved, edited, undecided = Call.objects.filter(status="pending").order_by("id")
    editing.edit(edited.id, {"order_id": "E-2", "amount": 900}, digest=edited.digest, by=by)
    apply_policy("rules: []", groups=[], actor=operator())
    deciding.decide(approved.id, "approve", digest=approved.digest, by=by)
    apply_policy(POLICY, groups=[], actor=operator())
    for call in approved, edited, undecided:
        cancellation.cancel(call.id, actor=operator())


def check():
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        history_writing.generate(CALLS, days=10)
    edited = Call.objects.filter(status="pending").earliest("id")
    by, arguments = Person.objects.get(name=EDITOR), {"order_id": "E-1", "amount": 150}
    editing.edit(edited.id, arguments, digest=edited.digest, by=by, approving="another digest")
    add_unusual_reviews(by)
    sealing.seal()
    list(verify())
    calls = list(Call.objects.select_related("agent", "batch").order_by("-id"))
    events = list(Event.objects.order_by("position"))
    reviews = reviews_of((call.id, call.version_id) for call in calls)
    assert len(calls) == CALLS
    assert all(pass_review(calls, reviews, Filters(review=one)) for one in REVIEW_FILTERS)
    assert pass_review(calls, reviews, Filters(held_by="tool"))
    # So small that this history takes each path that a large one does.
    with (
        mock.patch.multiple(search, _HANDFUL=3, _FIRST_LIST=8, _LONGEST_LIST=40),
        mock.patch.multiple(search, _IDS_A_QUERY=35, _SAMPLE=9, _ENTRIES_A_ROW=2),
        mock.patch.multiple(search, _REVIEWS_A_QUERY=5, _FEW=12),
        mock.patch.multiple(event_search, _FEW_CALLS=25, _WINDOW=200),
    ):
        for number, filters in enumerate(some_filters(calls, 4)):
            passing = [one for one in pass_review(calls, reviews, filters) if passes(one, filters)]
            wanted = [call.id for call in passing if is_within(call.created_at, filters)]
            read = hurried_calls if number % 3 == 1 else paged_calls
            assert list(read(filters)) == wanted, filters
            if number % 2:  # Counts and events take turns, to save time.
                cursor = calls[100].id if number % 4 == 1 else None
                _, total = search.Search(filters).counted_page(cursor)
                assert total == search.Total(len(wanted), is_exact=True), filters
                continue
            chains = {call.chain for call in passing}
            wanted = [e.id for e in events if e.chain in chains and is_within(e.at, filters)]
            assert list(followed_events(filters)) == wanted, filters
