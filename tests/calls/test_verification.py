import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from toolhub.audit.models import Event


@pytest.fixture
def history(hub):
    hub.run(hub.decide(hub.submit(), comment="fine"))
    with connection.cursor() as cursor:
        cursor.execute("DROP TRIGGER audit_event_no_update")
        cursor.execute("DROP TRIGGER audit_event_no_delete")


def test_an_untouched_record_verifies(history, capsys):
    call_command("audit", "verify")

    assert f"intact: {Event.objects.count()} events" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("UPDATE audit_event SET body = replace(body, 'reviewer', 'other')", "its hash"),
        ("UPDATE audit_event SET actor = 'person:other' WHERE kind = 'approved'", "columns"),
        ("DELETE FROM audit_event WHERE kind = 'approved'", "event 2 is missing"),
        ("DELETE FROM audit_event WHERE kind = 'succeeded'", "should end at event 4"),
        ("DELETE FROM audit_event WHERE kind = 'agent_added'", "configuration"),
        ("UPDATE calls_call SET status = 'failed'", "its status"),
        ("UPDATE calls_payload SET text = '{}' WHERE kind = 'arguments'", "its arguments"),
        ("DELETE FROM calls_payload WHERE kind = 'result'", "its result"),
        ("UPDATE calls_decision SET decision = 'reject'", "its decisions"),
    ],
)
def test_a_change_in_raw_sql_is_named(history, sql, named):
    connection.cursor().execute(sql)

    with pytest.raises(CommandError, match=named):
        call_command("audit", "verify")
