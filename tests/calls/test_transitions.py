import itertools

import pytest
from django.db import DatabaseError, connection, transaction

from tests.conftest import OPERATOR
from toolhub.audit import events
from toolhub.audit.models import Event
from toolhub.calls.models import Call
from toolhub.calls.status import TRANSITIONS, IllegalTransition, Status
from toolhub.calls.transitions import locked, record, transition


def story(call):
    return [(one.kind, one.actor) for one in Event.objects.filter(chain=call.chain).order_by("seq")]


def test_each_change_is_an_event_with_its_actor(hub):
    call = hub.run(hub.decide(hub.submit()))

    assert story(call) == [
        ("submitted", "agent:agent"),
        ("approved", "person:reviewer"),
        ("started", "worker:worker"),
        ("succeeded", "worker:worker"),
    ]


def test_every_move_that_the_table_lacks_raises(hub):
    call = hub.submit()
    for start, end in itertools.product(Status, Status):
        if end not in TRANSITIONS.get(start, ()):
            Call.objects.filter(id=call.id).update(status=start)
            with pytest.raises(IllegalTransition), locked(call.id) as row:
                transition(row, to=end, actor=OPERATOR)
    assert len(story(call)) == 1


@pytest.mark.parametrize("ending", ["succeeded", "failed", "rejected", "denied", "cancelled"])
def test_nothing_leads_out_of_an_ending(ending):
    assert ending not in TRANSITIONS


def test_a_status_cannot_be_written_around_the_table(hub):
    with pytest.raises(IllegalTransition), locked(hub.submit().id) as row:
        record(row, "sneaked", actor=OPERATOR, status="queued")


def test_a_stale_copy_of_a_call_cannot_write(hub):
    stale = hub.submit()
    hub.decide(stale, "reject")

    with pytest.raises(DatabaseError), transaction.atomic():
        transition(stale, to=Status.QUEUED, actor=OPERATOR)
    assert hub.get(stale).status == "rejected"


def test_no_record_means_no_change(hub, monkeypatch):
    call = hub.submit()

    def fail(*_, **__):
        raise DatabaseError("disk full")

    monkeypatch.setattr(events, "store", fail)
    with pytest.raises(DatabaseError):
        hub.decide(call)
    assert (hub.get(call).status, call.decisions.count()) == ("pending", 0)


@pytest.mark.parametrize("sql", ["UPDATE audit_event SET kind = 'x'", "DELETE FROM audit_event"])
def test_the_database_refuses_to_change_an_event(hub, sql):
    with pytest.raises(DatabaseError, match="cannot be changed"), transaction.atomic():
        connection.cursor().execute(sql)


def test_events_hold_no_payload(hub):
    call = hub.submit("refund", {"order_id": "private-1"}, reason="private-2")
    hub.run(hub.decide(call, comment="private-3"))

    assert not Event.objects.filter(body__contains="private").exists()
