"""`Select` returns what the ORM returns, or refuses, on both databases."""

import random
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.apps.registry import Apps
from django.db import connections, models, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, Subquery
from django.db.transaction import TransactionManagementError

from toolhub.database import statements
from toolhub.database.django_internals import UnsupportedQuery
from toolhub.database.statements import Select


class Base(models.Model):
    class Meta:
        abstract = True
        app_label = "sample"
        apps = Apps()


class Owner(Base):
    nickname = models.TextField(null=True)  # noqa: DJ001 - a null that comes before the key
    id = models.UUIDField(primary_key=True)

    def __str__(self):
        return str(self.id)


class Note(Base):
    owner = models.ForeignKey(Owner, models.CASCADE, null=True)
    text = models.TextField()
    number = models.BigIntegerField(null=True)
    at = models.DateTimeField(null=True)
    is_done = models.BooleanField()
    data = models.JSONField(null=True)
    weight = models.FloatField(default=0.1)

    def __str__(self):
        return self.text


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
IDS = [uuid.UUID(int=7**n) for n in (1, 30, 45)]
VALUES = {
    "text": ["", "a", "A", "100%", "%s", "%%", "$1 ?", "'; --", '\\"\n', "é😀", "[1]", "null", "7"],
    "number": [0, 1, -1, 2**53 + 1, 2**63 - 1],
    "at": [NOON, NOON + timedelta(microseconds=1), NOON.astimezone(timezone(timedelta(hours=5)))],
    "owner": [*IDS, str(IDS[1])],
}
NOTES = Note.objects.defer("weight")
SHAPES = [
    lambda where: NOTES.filter(where),
    lambda where: NOTES.exclude(where).select_related("owner"),
    lambda where: NOTES.select_related("owner").annotate(has=Exists(NOTES.filter(where))),
    lambda where: NOTES.filter(where).annotate(next=F("id") + 1, when=F("at")),
    lambda where: Note.objects.filter(where).only("text", "at"),
    lambda where: NOTES.filter(where).values_list("data", "owner__nickname", "is_done", "owner"),
    lambda where: NOTES.values_list(Exists(NOTES.filter(where, id__gt=OuterRef("id"))), "at", "at"),
    lambda where: NOTES.values_list(Subquery(NOTES.filter(where).order_by("id").values("at")[:1])),
    lambda where: NOTES.filter(id__in=NOTES.filter(where).values("id")).values_list("number"),
    lambda where: NOTES.filter(where).values_list("id", Count("owner__nickname")),
]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.live)])
def database(request, connect):
    """Make a database of random notes the default one."""
    is_sqlite = request.param == "sqlite"
    usual = connections["default"]
    with connect("" if is_sqlite else request.getfixturevalue("postgres").new_database()) as new:
        connections["default"] = new
        try:
            with new.schema_editor() as editor:
                editor.create_model(Owner)
                editor.create_model(Note)
            add_notes(random.Random(1))
            yield new
        finally:
            connections["default"] = usual


def add_notes(chance):
    Owner.objects.bulk_create(map(Owner, [None, "", "x"], IDS))
    Note.objects.bulk_create(
        Note(
            owner_id=chance.choice([None, *IDS]),
            text=chance.choice(VALUES["text"]),
            number=chance.choice([None, *VALUES["number"]]),
            at=chance.choice([None, *VALUES["at"]]),
            is_done=chance.random() < 0.5,
            data=chance.choice([None, {"a": [0.1, None]}, "[1]", 2**60, True]),
        )
        for _ in range(30)
    )


def random_query(chance):
    """Return a function that makes a query, and two values for it."""
    fields = chance.choices(list(VALUES), k=3)
    lookups = [f"{one}__{chance.choice(['exact', 'gt', 'gte', 'lt', 'lte'])}" for one in fields]
    *values, constant = (chance.choice(VALUES[one]) for one in fields)
    fixed = Q(is_done=True) if fields[2] == "at" else Q((lookups[2], constant))
    first, second = chance.choices([Q.__and__, Q.__or__, lambda a, b: a & ~b], k=2)
    shape, order = chance.choice(SHAPES), chance.choice(["text", "-at", "number", "-owner"])
    part = chance.choice([slice(None), slice(3), slice(2, 9)])

    def query(one, other):
        where = second(first(Q((lookups[1], other)), fixed), Q((lookups[0], one)))
        return shape(where).order_by(order, "id")[part]

    return query, values


def described(value):
    """Return a row's values with their types, and all that a model has loaded."""
    if isinstance(value, tuple):
        return list(map(described, value))
    if not isinstance(value, models.Model):
        return type(value), value
    loaded = {**vars(value), **value._state.fields_cache}
    state = loaded.pop("_state")
    return type(value), state.db, state.adding, {key: described(loaded[key]) for key in loaded}


def test_random_queries_return_what_the_orm_returns(database):
    rows = 0
    for seed in range(150):
        query, values = random_query(random.Random(seed))
        select, expected = Select(query), described(tuple(query(*values)))

        assert described(tuple(select(*values))) == expected, f"Seed {seed}"
        with database.execute_wrapper(lambda execute, *arguments: execute(*arguments)):
            assert described(tuple(select(*values))) == expected, f"Seed {seed}, wrapped"
        rows += len(expected)
    assert rows > 500, "Queries that find nothing would prove nothing."


@pytest.mark.parametrize(
    "query",
    [
        lambda: NOTES.values("text"),
        lambda: NOTES.values_list("text", flat=True),
        lambda: NOTES.values_list("text", named=True),
        lambda: NOTES.prefetch_related("owner"),
        lambda: NOTES.using("other"),
        lambda: NOTES.values_list("text").distinct().order_by("at"),
        lambda: NOTES.extra(select={"one": "1"}),
        lambda: NOTES.union(NOTES),
        lambda: NOTES.filter(id__in=[]),
        lambda: NOTES.filter(at__lt=datetime.now(UTC)),
        lambda: NOTES.values_list("weight"),
        lambda: NOTES.values_list("data__a"),
        lambda text: NOTES.filter(text__contains=text),
        lambda text: NOTES.filter(data=text),
        lambda text: NOTES.filter(text__in=[text]),
    ],
)
def test_a_query_that_could_differ_from_the_orm_is_refused(db, query):
    with pytest.raises(UnsupportedQuery, match="Use the ORM"):
        Select(query)(*["a"] * query.__code__.co_argcount)


def test_values_that_the_orm_would_read_differently_are_refused(database):
    select = Select(lambda number, at: NOTES.filter(number=number, at=at))
    naive = NOON.replace(tzinfo=None)

    for values in (None, NOON), ("1", NOON), (True, NOON), (1, naive), (1,), (1, NOON, 2):
        with pytest.raises(TypeError, match="This query"):
            select(*values)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.live
def test_rows_are_locked_only_in_a_transaction(database):
    select = Select(lambda: NOTES.select_for_update())
    with transaction.atomic():
        assert len(select()) == 30

    with pytest.raises(TransactionManagementError):
        select()


def test_an_execute_wrapper_sees_reads_and_writes_and_can_block_them(database):
    owner, seen = Owner("new", uuid.uuid4()), []
    nicknames = Select(lambda key: Owner.objects.filter(id=key).values_list("nickname"))

    def trace(execute, sql, params, many, context):
        assert (many, context["connection"], context["cursor"].db) == (False, database, database)
        seen.append(sql)
        return execute(f"/* traced */ {sql}", params, many, context)

    def block(*_):
        raise PermissionError

    with database.execute_wrapper(trace):
        other = Owner("renamed", IDS[0])
        statements.write(statements.insertion(owner), statements.update(other, ["nickname"]))
        assert nicknames(owner.id) + nicknames(other.id) == [("new",), ("renamed",)]
    assert all(verb in " ".join(seen) for verb in ("INSERT", "UPDATE", "SELECT"))
    owner.nickname = "blocked"
    with database.execute_wrapper(block), pytest.raises(PermissionError):
        statements.write(statements.update(owner, ["nickname"]))
    assert nicknames(owner.id) == [("new",)]
