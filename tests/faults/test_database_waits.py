"""A connection that is stalled or has failed holds up no other for long."""

import subprocess
import sys

import psycopg
import pytest
from django.db import OperationalError

from tests.calls.test_sweep import lose
from tests.rig.waiting import until
from toolhub.calls import sweep

HOLDER = """
import fcntl, sys
with open(sys.argv[1], "w") as turns:
    fcntl.lockf(turns, fcntl.LOCK_EX)
    print(flush=True)
    sys.stdin.read()
"""


def holding(database):
    command = [sys.executable, "-c", HOLDER, f"{database.settings_dict['NAME']}-turns"]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder


def write(database, seconds):
    database.settings_dict["OPTIONS"]["timeout"] = seconds
    database.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)
    database.commit()
    database.set_autocommit(True)


def test_a_writer_gives_up_on_a_process_that_keeps_its_turn_and_leaves_no_lock(connect):
    with connect() as database:
        with holding(database):
            for _ in range(2):
                with pytest.raises(OperationalError, match="database is locked"):
                    write(database, 0.1)

        write(database, 30)
        with holding(database):
            pass


def test_a_connection_that_found_sqlite_full_is_closed_when_its_request_ends(connect):
    with connect() as database:
        database.cursor().execute("PRAGMA max_page_count = 2")
        database.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)
        with pytest.raises(OperationalError, match="full"):
            database.cursor().execute("CREATE TABLE large AS SELECT zeroblob(100000)")
        database.rollback()
        database.set_autocommit(True)

        database.close_if_unusable_or_obsolete()

        assert database.connection is None


def test_a_session_that_postgresql_ended_for_idling_is_an_outage(connect, postgres):
    url = postgres.new_database()
    with connect(url) as database, psycopg.connect(url, autocommit=True) as observer:
        cursor = database.cursor()
        session = [database.connection.info.backend_pid]
        cursor.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 50")
        alive = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
        until(lambda: not observer.execute(alive, session).fetchone())

        with pytest.raises(OperationalError):
            cursor.execute("SELECT 1")
        assert not database.is_usable()


def test_after_an_outage_workers_get_time_to_renew_their_leases(hub, monkeypatch):
    def unreachable(_):
        raise OperationalError

    monkeypatch.setattr(sweep, "_outage_seen_at", float("-inf"))
    monkeypatch.setattr(sweep, "RENEWAL_SECONDS", 600)
    with monkeypatch.context() as outage, pytest.raises(OperationalError):
        outage.setattr(sweep._unfinished, "any_at", unreachable)
        sweep.sweep()

    call = lose(hub, hub.decide(hub.submit()))
    assert call.status == "running"

    monkeypatch.setattr(sweep, "RENEWAL_SECONDS", 0)
    sweep.sweep()
    assert hub.get(call).status == "unknown"
