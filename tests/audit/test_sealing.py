import pytest
from django.db import IntegrityError, connection, transaction

from toolhub.audit import sealing
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.sealer import Sealer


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
