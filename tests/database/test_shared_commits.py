"""Threads that share a commit on SQLite each succeed or fail as if they had their own."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import OperationalError, connection, connections, transaction

from tests.rig.waiting import until
from toolhub.database.sqlite.write_lock import write_lock_of


class Writers:
    def __init__(self, connect, threads):
        self._connect, self._threads = connect, threads
        self.commits = 0
        with connect() as database:
            self._path = str(database.settings_dict["NAME"])
            database.cursor().executescript(
                "PRAGMA journal_mode = WAL; CREATE TABLE notes (text PRIMARY KEY, "
                "about REFERENCES notes DEFERRABLE INITIALLY DEFERRED)"
            )

    def start(self, body):
        """Run a transaction on a thread. It gives what was on disk when its commit returned."""

        def transact():
            with self._connect() as own:
                connections["default"] = own
                own.ensure_connection()
                own.connection.set_trace_callback(self._count)
                seen = []
                with transaction.atomic():
                    transaction.on_commit(lambda: seen.extend(self.committed()))
                    body()
                return seen

        return self._threads.submit(transact)

    def as_a_group(self, first, *others):
        """Queue the others, in this order, while the first is in its transaction."""
        line, later = write_lock_of(self._path)._turns._line, []

        def lead():
            first()
            for count, body in enumerate(others, 2):
                later.append(self.start(body))
                until(lambda count=count: len(line) == count)

        (leader := self.start(lead)).exception()
        return [
            type(one.exception()) if one.exception() else one.result() for one in [leader, *later]
        ]

    def committed(self):
        with closing(sqlite3.connect(self._path)) as reader:
            return [text for (text,) in reader.execute("SELECT text FROM notes ORDER BY 1")]

    def _count(self, sql):
        self.commits += sql == "COMMIT"


@pytest.fixture
def writers(connect):
    with ThreadPoolExecutor(8) as threads:
        yield Writers(connect, threads)


def adding(text, then=None, about=None):
    def body():
        connection.cursor().execute("INSERT INTO notes VALUES (%s, %s)", [text, about])
        if then:
            then()

    return body


def refuse():
    raise LookupError


def test_waiting_threads_share_one_commit_and_go_on_only_after_it(writers):
    ends = writers.as_a_group(adding("a"), adding("b"), adding("c"))

    assert (ends, writers.commits) == ([["a", "b", "c"]] * 3, 1)


def test_a_thread_that_fails_undoes_its_own_writes_alone(writers):
    bodies = adding("a"), adding("b", refuse), adding("c", connection_lost), adding("d")

    assert writers.as_a_group(*bodies) == [["a", "d"], LookupError, [], ["a", "d"]]


def connection_lost():
    connection.close()


def test_a_commit_that_fails_is_an_outage_for_all_and_the_next_one_works(writers):
    ends = writers.as_a_group(adding("a"), adding("b", about="missing"), adding("c"), refuse)

    assert ends == [OperationalError] * 4, "The refusal could have been because of a lost write."
    assert writers.start(adding("d")).result() == ["d"]


def test_when_sqlite_undoes_the_whole_transaction_nobody_succeeds_or_writes_outside_it(writers):
    def undo_all():
        connection.cursor().execute("INSERT OR ROLLBACK INTO notes (text) VALUES ('a')")

    ends = writers.as_a_group(adding("a"), adding("b"), undo_all, adding("d"))

    assert [end is OperationalError for end in ends] == [True, True, False, True]
    assert writers.start(adding("e")).result() == ["e"]


def test_of_many_racing_transactions_exactly_those_that_succeeded_are_kept(writers):
    def append(number, fails):
        with connection.cursor() as cursor:
            [(count,)] = cursor.execute("SELECT count(*) FROM notes")
        with suppress(LookupError), transaction.atomic():
            adding("never", refuse)()
        adding(f"{count:03} {number}", refuse if fails else None)()

    chance = random.Random(1)
    plan = [(number, chance.random() < 0.3) for number in range(60)]
    started = [writers.start(lambda step=step: append(*step)) for step in plan]

    assert [bool(one.exception()) for one in started] == [fails for _, fails in plan]
    places, numbers = zip(*(map(int, text.split()) for text in writers.committed()), strict=True)
    assert sorted(numbers) == [number for number, fails in plan if not fails]
    assert list(places) == list(range(len(places))), "Each saw all those before it."
