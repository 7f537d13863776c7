import pytest
from django.db import IntegrityError, connection, transaction

from toolhub.audit import events, sealing
from toolhub.audit.actors import SERVER
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.sealing import Sealer
from toolhub.audit.signatures import BrokenRecord
from toolhub.verification import calls as call_ranges
from toolhub.verification import checkpoints, configuration
from toolhub.verification import record as verification


def positions():
    return list(Event.objects.order_by("id").values_list("position", flat=True))


def test_a_backlog_is_sealed_in_batches_with_no_gap(hub, monkeypatch):
    monkeypatch.setattr(sealing, "BATCH", 3)
    hub.run(hub.decide(hub.submit()))
    assert sealing.lag_seconds() > 0

    assert sealing.seal() == 8
    assert sealing.seal() == 0

    assert positions() == list(range(1, 9))
    assert (Checkpoint.objects.count(), sealing.lag_seconds()) == (3, 0)


def test_an_idle_sealer_makes_one_query(hub, django_assert_num_queries):
    sealing.seal()
    sealer = Sealer()
    sealer()

    with django_assert_num_queries(1):
        sealer()


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE audit_event SET position = position + 100",
        "UPDATE audit_event SET node = ''",
        "UPDATE audit_event SET tag = '' WHERE position IS NULL",
        "UPDATE audit_checkpoint SET body = ''",
        "DELETE FROM audit_checkpoint",
    ],
)
def test_the_database_refuses_to_change_what_is_sealed(hub, sql):
    sealing.seal()
    hub.submit()

    with pytest.raises(IntegrityError, match="cannot be changed"), transaction.atomic():
        connection.cursor().execute(sql)


def test_verification_pages_through_calls_chains_and_seals(hub, monkeypatch):
    for name in ("CALLS_AT_ONCE", "PAYLOADS_AT_ONCE"):
        monkeypatch.setattr(call_ranges, name, 2)
        monkeypatch.setattr(configuration, name, 2)
    for name in ("CALLS_AT_ONCE", "_EVENTS_AT_ONCE", "_SHORT_CHAIN_EVENTS"):
        monkeypatch.setattr(verification, name, 2)
    monkeypatch.setattr(checkpoints, "_ROWS_AT_ONCE", 2)
    for number in range(5):
        last = hub.run(hub.decide(hub.submit(arguments={"order_id": str(number)})))
        events.log(f"other:{number}", "noted", actor=SERVER, odd="\ud83d", large=2**70)
        sealing.seal()
    assert sum(verification.verify()) == Event.objects.count()

    last.decisions.update(decision="reject")
    with pytest.raises(BrokenRecord, match=f"{last.chain}: its decisions"):
        sum(verification.verify())
