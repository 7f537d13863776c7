"""Compile once the queries that every call makes.

Django builds and compiles a query afresh each time, which takes several times as long as running
it. On PostgreSQL these are also prepared, so that each is planned once for a connection. Use the
ORM for everything that is not on the path of every call.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache, cached_property
from types import NoneType
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, DataError, connections, models
from django.db.models import AutoField, Model, QuerySet
from django.db.transaction import TransactionManagementError
from pydantic_core import from_json

from toolhub.database.django_internals import CompiledQuery, Instance, compile_query, run, unsaved

Row = TypeVar("Row")
Value = str | int | UUID | datetime

# Django would pass a value of this type to this kind of field unchanged, or as `_adapted` does.
_KINDS = {
    models.CharField: str,
    models.TextField: str,
    models.BooleanField: bool,
    models.BigAutoField: int,
    models.PositiveIntegerField: int,
    models.PositiveSmallIntegerField: int,
    models.UUIDField: UUID,
    models.DateTimeField: datetime,
}
_PLAIN_PRE_SAVES = models.Field.pre_save, models.DateTimeField.pre_save


class Statement(NamedTuple):
    sql: str
    values: list[Any]


class Select(Generic[Row]):
    """`Select(lambda id: Call.objects.filter(id=id))(call_id)` returns that query's rows as a list.

    The query gives models, perhaps with `select_related`, or tuples from `values_list`. Its
    parameters are texts, integers, UUIDs or times, each compared with a column of that type. Where
    the result could differ from the ORM's, the first call raises `UnsupportedQuery`. The function
    runs only once, so anything that can change must be a parameter.
    """

    def __init__(self, query: Callable[..., QuerySet[Any, Row]]) -> None:
        self._query = query

    def __call__(self, *values: Value) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        *_, converters, build, locks_rows = self.compiled
        is_sqlite = database.vendor == "sqlite"
        if locks_rows and not is_sqlite and database.get_autocommit():
            raise TransactionManagementError("A query that locks rows needs a transaction.")
        found = []
        for fetched in run(database, *self.statement(values, database)):
            row = from_json(fetched[0]) if is_sqlite else list(fetched)
            for place, convert, column in converters:
                if row[place] is not None:
                    row[place] = convert(row[place], column, database)
            found.append(build(row))
        return found

    def statement(self, values: Sequence[Value], database: Any) -> Statement:
        sql, parameters, arity, *_ = self.compiled
        if len(values) != arity:
            raise TypeError(f"This query takes {arity} values, but was given {len(values)}.")
        return Statement(sql, [_adapted(values[at], kind, database) for at, kind in parameters])

    @cached_property
    def compiled(self) -> CompiledQuery:
        query = compile_query(self._query)
        if connections[DEFAULT_DB_ALIAS].vendor != "sqlite":
            return query
        # Python 3.11's driver releases the GIL for each column, so a row comes as one JSON array.
        names = ", ".join(f"column{place}" for place in range(query.width))
        sql = f"WITH found ({names}) AS ({query.sql}) SELECT json_array({names}) FROM found"
        return query._replace(sql=sql)


Query = tuple[Select[Any], Sequence[Value]]


@contextmanager
def read_ahead(*queries: Query) -> Iterator[None]:
    """Save a trip to PostgreSQL for each of these queries, which the block is likely to make.

    They are sent with the block's first statement and run after it, so they see all that they would
    have seen, such as what was committed while it waited for a lock. Their answers serve once, and
    only until any other statement is sent. SQLite makes no trips, so there this does nothing.
    """
    database: Any = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "sqlite":
        yield
        return
    database.read_ahead([select.statement(values, database) for select, values in queries])
    try:
        yield
    finally:
        database.read_ahead(())


def _adapted(value: Any, kind: type, database: Any) -> Any:
    if type(value) is kind and kind in (str, int):
        return value
    if kind is UUID and isinstance(value, str):
        value = UUID(value)
    if not isinstance(value, kind) or type(value) is bool:
        raise TypeError(f"This query needs a {kind.__name__} here, not a {type(value).__name__}.")
    if isinstance(value, datetime):
        if value.tzinfo is None:
            raise TypeError("This query needs a datetime that has a time zone.")
        return database.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def fetch(sql: str, values: list[Any], *, is_prepared: bool) -> list[tuple[Any, ...]]:
    """Run a query that the ORM cannot express. Prepare only one that has few different texts."""
    database = connections[DEFAULT_DB_ALIAS]
    bound = [_adapted(value, type(value), database) for value in values]
    if is_prepared:
        return run(database, sql, bound)
    with database.cursor() as cursor:
        cursor.execute(sql, bound)
        return list(cursor.fetchall())


def places(values: Collection[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def new(model: type[Instance], **values: Any) -> Instance:
    """Return `model(**values)` quickly. Name a relation by its column, such as `call_id`."""
    fixed, computed = _defaults(model)
    row = fixed | values
    for name, make in computed:
        if name not in values:
            row[name] = make()
    if len(row) != len(fixed):
        raise TypeError(f"{model.__name__} has no column named {min(row.keys() - fixed.keys())}.")
    return unsaved(model, row)


@cache
def _defaults(model: type[Model]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    """Return each column's default in order, and the functions for those that must be fresh."""
    meta: Any = model._meta
    fields = meta.concrete_fields
    computed = [(one.attname, one.default) for one in fields if one.has_default()]
    computed = [(name, default) for name, default in computed if callable(default)]
    return {one.attname: one.get_default() for one in fields}, computed


def insertion(*rows: Model) -> Statement:
    """Return the statement that stores new rows of one model."""
    database = connections[DEFAULT_DB_ALIAS]
    columns, sql = _insertion(type(rows[0]), len(rows))
    values = []
    for row in rows:
        known = vars(row)
        given = [
            one.field.pre_save(row, True) if one.is_computed else known[one.name] for one in columns
        ]
        values += _saved(columns, given, database)
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return Statement(sql, values)


def update(row: Model, names: Iterable[str], **expected: Any) -> Statement:
    """Return the statement that writes these fields, if the row has the `expected` values."""
    changed, compared, sql = _updating(type(row), tuple(names), tuple(expected))
    given = [*[getattr(row, one.name) for one in changed], row.pk, *expected.values()]
    return Statement(sql, _saved(changed + compared, given, connections[DEFAULT_DB_ALIAS]))


def write(*writes: Statement) -> None:
    """Write to different rows. If the last write matches none, that is a `DataError`.

    PostgreSQL is sent them with the transaction's next statement or its commit, to save a trip, so
    there any error is raised later.
    """
    database = connections[DEFAULT_DB_ALIAS]
    *others, last = writes
    if database.vendor == "sqlite":
        for one in others:
            run(database, *one)
        if not run(database, f"{last.sql} RETURNING 1", last.values):
            raise DataError("A row was changed without holding its lock.")
        return
    steps = "".join(f"step{number} AS ({one.sql}), " for number, one in enumerate(others))
    sql = f"WITH {steps}matched AS ({last.sql} RETURNING 1) SELECT 1 / count(*) FROM matched"
    run(database, sql, [value for one in writes for value in one.values], may_defer=True)


class _Column:
    """What is worked out once about a field, so that most values are saved without asking it."""

    def __init__(self, field: Any) -> None:
        self.field, self.name = field, field.attname
        target = field.target_field if field.is_relation else field
        self.kind = _KINDS.get(type(target))
        self.as_they_are = {self.kind} - {datetime, UUID} | ({NoneType} if field.null else set())
        is_stamped = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
        self.is_computed = is_stamped or type(field).pre_save not in _PLAIN_PRE_SAVES

    def adapted(self, value: Any, database: Any) -> Any:
        if type(value) is self.kind is UUID:
            return value.hex
        if type(value) is self.kind is datetime and value.tzinfo:
            return database.ops.adapt_datetimefield_value(value)
        return self.field.get_db_prep_save(value, database)


@cache
def _insertion(model: type[Model], count: int) -> tuple[list[_Column], str]:
    meta: Any = model._meta
    fields = [field for field in meta.concrete_fields if not isinstance(field, AutoField)]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    rows = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * count)
    return [*map(_Column, fields)], f"INSERT INTO {meta.db_table} ({columns}) VALUES {rows}"


@cache
def _updating(
    model: type[Model], names: tuple[str, ...], expected: tuple[str, ...]
) -> tuple[list[_Column], list[_Column], str]:
    meta: Any = model._meta
    changed = [meta.get_field(name) for name in names]
    compared = [meta.pk, *map(meta.get_field, expected)]
    sets, tests = ([f'"{field.column}" = %s' for field in some] for some in (changed, compared))
    sql = f"UPDATE {meta.db_table} SET {', '.join(sets)} WHERE {' AND '.join(tests)}"
    return [*map(_Column, changed)], [*map(_Column, compared)], sql


def _saved(columns: list[_Column], values: list[Any], database: Any) -> list[Any]:
    return [
        value if type(value) in column.as_they_are else column.adapted(value, database)
        for column, value in zip(columns, values, strict=True)
    ]
