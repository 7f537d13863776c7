"""Statements that share a trip to PostgreSQL behave as if each had been sent alone."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from django.db import DataError, IntegrityError, OperationalError, connections, transaction

from tests.database.test_select import Owner
from tests.rig.services import PgBouncer
from tests.rig.waiting import until
from toolhub.database import statements
from toolhub.database.postgresql.prepared import Prepared
from toolhub.database.statements import Select, read_ahead

KEY = uuid.UUID(int=1)
nicknames = Select(lambda: Owner.objects.order_by("nickname").values_list("nickname"))
locking = Select(lambda key: Owner.objects.select_for_update().filter(id=key).values_list("id"))


@pytest.fixture(scope="module", params=["direct", "pooled"])
def url(request, postgres):
    if request.param == "direct":
        yield postgres.new_database()
        return
    with closing(PgBouncer(postgres, "transaction")) as pooler:
        yield pooler.new_database()


@pytest.fixture(autouse=True)
def other(url, connect):
    """Make the database the default one, with one owner, and yield another connection to it."""
    usual = connections["default"]
    with (
        connect(url) as new,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as other,
    ):
        other.execute("DROP TABLE IF EXISTS sample_owner")
        other.execute("CREATE TABLE sample_owner (nickname text, id uuid PRIMARY KEY)")
        other.execute("INSERT INTO sample_owner VALUES ('first', %s)", [KEY])
        connections["default"] = new
        try:
            new.ensure_connection()
            yield other
        finally:
            connections["default"] = usual


def add(nickname, key=None):
    statements.write(statements.insertion(Owner(nickname, key or uuid.uuid4())))


def committed(other):
    return [name for (name,) in other.execute("SELECT nickname FROM sample_owner ORDER BY 1")]


def test_a_step_that_locks_reads_and_writes_takes_two_trips(other, monkeypatch):
    trips, exchange = [], Prepared._exchange
    monkeypatch.setattr(Prepared, "_exchange", lambda *given: trips.append(1) or exchange(*given))

    with read_ahead((nicknames, [])), transaction.atomic():
        assert (locking(KEY), nicknames()) == ([(KEY,)], [("first",)])
        add("second")
        add("third" * 500_000)

    assert (len(trips), committed(other)) == (2, ["first", "second", "third" * 500_000])


def test_a_query_read_ahead_sees_what_was_committed_while_the_lock_was_awaited(other):
    def commit_once_awaited():
        until(lambda: other.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        other.execute("COMMIT")

    other.execute("BEGIN; UPDATE sample_owner SET nickname = 'renamed'")
    with ThreadPoolExecutor() as threads, read_ahead((nicknames, [])), transaction.atomic():
        threads.submit(commit_once_awaited)
        locking(KEY)

        assert nicknames() == [("renamed",)]


@pytest.mark.parametrize("write", [add, lambda name: Owner.objects.create(id=2, nickname=name)])
def test_an_answer_is_not_used_after_a_write(write):
    with read_ahead((nicknames, [])), transaction.atomic():
        locking(KEY)
        write("second")

        assert nicknames() == [("first",), ("second",)]


def test_an_answer_serves_once_and_only_in_its_block(other):
    by_key = Select(lambda key: Owner.objects.filter(id=key).values_list("nickname"))
    with read_ahead((nicknames, []), (by_key, [KEY])):
        by_key(KEY)
        other.execute("UPDATE sample_owner SET nickname = 'renamed'")
        assert (nicknames(), nicknames()) == ([("first",)], [("renamed",)])
    with read_ahead((nicknames, []), (by_key, [KEY])):
        by_key(KEY)
    other.execute("UPDATE sample_owner SET nickname = 'again'")
    assert nicknames() == [("again",)]
    with read_ahead((by_key, [KEY])):
        nicknames()
        assert by_key(uuid.uuid4()) == []


def test_the_orm_sees_a_write_that_has_not_been_sent():
    with transaction.atomic():
        add("second")

        assert Owner.objects.count() == 2


def test_a_write_that_fails_commits_nothing(other):
    with pytest.raises(IntegrityError), transaction.atomic():
        add("second")
        add("twin", KEY)
    with pytest.raises(DataError), transaction.atomic():
        add("third")
        statements.write(statements.update(Owner("stale", KEY), ["nickname"], nickname="other"))

    add("last")
    assert committed(other) == ["first", "last"]


def test_a_rollback_undoes_the_writes_of_its_own_block_alone(other):
    with suppress(LookupError), transaction.atomic():
        add("undone")
        raise LookupError
    with transaction.atomic():
        add("kept")
        with suppress(LookupError), transaction.atomic():
            add("twin", KEY)
            raise LookupError
        with pytest.raises(IntegrityError), transaction.atomic():
            add("twin", KEY)

    assert committed(other) == ["first", "kept"]


def test_a_connection_that_is_lost_before_the_commit_is_an_outage(other):
    with pytest.raises(OperationalError), transaction.atomic():
        [(session,)] = connections["default"].run("SELECT pg_backend_pid()", [])
        add("lost")
        other.execute("SELECT pg_terminate_backend(%s, 30000)", [session])

    assert nicknames() == [("first",)]
