from datetime import UTC, datetime
from uuid import uuid4

import psycopg
import pytest

from toolhub.database.postgresql.prepared import Prepared

ADD = "INSERT INTO notes (text) VALUES (%s)"


@pytest.fixture
def url(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE notes (text text UNIQUE)")
    return url


@pytest.fixture
def connection(url):
    with psycopg.connect(url, prepare_threshold=None) as connection:
        yield connection


def committed(url):
    with psycopg.connect(url) as other:
        return [text for (text,) in other.execute("SELECT text FROM notes")]


def test_values_come_back_as_they_went_in(connection):
    values = ["\\'); -- %s $1 é 😀", 2**40, True, uuid4(), datetime.now(UTC), None]
    select = "SELECT %s::text, %s::bigint, %s::boolean, %s::uuid, %s::timestamptz, %s::text"

    prepared = Prepared(connection)

    assert prepared.run(select, values) == [tuple(values)], "As a transaction's first statement."
    assert prepared.run(select, values) == [tuple(values)]


def test_a_text_is_never_cut_short_at_a_null_character(connection):
    with pytest.raises(psycopg.DataError):
        Prepared(connection).run(ADD, ["approved\0 but not really"])


def test_writes_wait_for_the_commit_and_a_statement_outlives_a_rollback(connection, url):
    prepared = Prepared(connection)
    prepared.run(ADD, ["first"])
    with pytest.raises(psycopg.errors.UniqueViolation):
        prepared.run(ADD, ["first"])
    connection.rollback()

    prepared.run(ADD, ["second"])
    assert committed(url) == []
    prepared.commit()
    assert committed(url) == ["second"]


def test_a_lost_connection_is_an_outage_at_every_step(connection, url):
    prepared = Prepared(connection)
    prepared.run(ADD, ["lost"])
    with psycopg.connect(url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 30000)", [connection.info.backend_pid])

    for step in prepared.commit, lambda: prepared.run(ADD, ["later"]), prepared.commit:
        with pytest.raises(psycopg.OperationalError):
            step()
    assert committed(url) == []
