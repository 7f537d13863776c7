from importlib import import_module

import pytest
from django.db import connection

from tests.conftest import OPERATOR
from tests.history import oracle
from toolhub import define_tool
from toolhub.calls.deployment import catalogue
from toolhub.calls.search import search_index, tokenizer
from toolhub.history import erasure
from toolhub.history.filters import Filters
from toolhub.history.search import Search
from toolhub.tools.loading import Toolbox


def found(text):
    """By the index, which a history this short would not need, and by the whole search."""
    search = Search(Filters(q=text))
    ids = {call.id for call in search.page().calls}
    assert search.few(1000) == ids
    return ids


@pytest.mark.filterwarnings("ignore:.*fork")
def test_every_filter_finds_what_reading_each_call_would(db):
    try:
        oracle.check()
    finally:
        catalogue.set_toolbox(Toolbox())


@pytest.mark.parametrize(
    ("stored", "query", "is_found"),
    [
        ("#W2378156", "w2378156", True),
        ("#W2378156", "2378156", True),
        ("A-1042", "#a-1042.", True),
        ("A-10421", "A-1042", False),
        ("B-1042 for a friend", "A-1042", False),
        ("<Ann.Lee@Example.com>", "ann.lee@example.com", True),
        ("ann.lee@example.com", "@example.com", True),
        ("ann@example.org bob@example.com", "ann@example.com", False),
        ("first\nsecond\tthird", "third second", True),
        ("C:\\new\\table.txt", "C:\\new\\table.txt", True),
        ('she said "never"', '"never"', True),
        ("Zoë Straße", "ZOE strasse", True),
        ("Привет", "привет", True),
        ("re\u200bfund", "refund", True),
        ("请退款给客户", "退款", True),
        ("请退款给客户", "款退", False),
        ("apple", "apple OR pear", False),
        ("apple", "app*", False),
        ("not near", "NOT NEAR(", True),
        ("apple", "%", False),
        ("o'brien & sons", "O\u2019Brien & sons", True),
    ],
)
def test_text_is_found_by_whole_words_and_has_no_syntax(hub, stored, query, is_found):
    call = hub.submit(arguments={"order_id": stored})
    assert found(query) == ({call.id} if is_found else set())


def test_words_may_be_anywhere_in_the_call(hub):
    call = hub.submit(arguments={"order_id": "apple"}, reason="pear", context={"shop": "plum"})
    hub.run(hub.decide(call, comment="quince"))
    hub.submit(arguments={"order_id": "apple"})
    assert found("apple pear plum quince refunded") == {call.id}
    assert found(str(call.id)) == found(f"https://hub.example/calls/{call.id}") == {call.id}


def test_only_the_start_of_a_huge_result_is_indexed(hub):
    @define_tool(read_only=True)
    def dump() -> str:
        """Give much."""
        return " ".join(f"w{number}" for number in range(400_000))

    hub.offer(dump)
    call = hub.run(hub.submit("dump", {}))
    assert call.status == "succeeded"
    assert (found("w9000"), found("w399999")) == ({call.id}, set())


def test_queries_spell_the_index_as_its_migration_made_it():
    """Otherwise SQLite would miss calls, and PostgreSQL would read every payload."""
    migration = import_module("toolhub.calls.migrations.0002_search_index")

    assert search_index._LENGTHS == migration.LENGTHS
    assert f"USING gin ({search_index._ENTRIES})" in migration.INDEX["postgresql"][0]


def test_erasing_leaves_not_even_a_hash_in_the_index(hub):
    def index_holds(word):
        [[term]] = tokenizer.sought(word)
        with connection.cursor() as cursor:
            cursor.execute("SELECT block FROM calls_terms_data")
            # A term is stored without the start that it shares with the one before.
            return any(term[4:].encode() in block for (block,) in cursor.fetchall())

    erased, kept = (hub.run(hub.submit("lookup", {"order_id": one})) for one in ("apple", "pear"))
    assert found("apple") == {erased.id}
    assert index_holds("apple")
    erasure.erase_call(erased.id, actor=OPERATOR)
    search_index.purge()
    assert (found("apple"), found("pear"), found(str(erased.id))) == (set(), {kept.id}, {erased.id})
    assert (index_holds("apple"), index_holds("pear")) == (False, True)


def test_a_rule_is_remembered_after_the_policy_changes_and_after_erasure(hub):
    hub.apply([{"name": "Old rule", "effect": "ask"}])
    call = hub.submit()
    hub.apply([{"name": "new", "effect": "ask"}])
    hub.run(hub.decide(hub.get(call)))
    erasure.erase_call(call.id, actor=OPERATOR)
    for rule, calls in {"old rule": [call], "new": [call], "old": []}.items():
        assert Search(Filters(rule=rule)).page().calls == calls
