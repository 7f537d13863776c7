"""The queries that every call makes, compiled once.

Django builds and compiles a query afresh each time, which takes several times as long as running
it. On PostgreSQL these are also prepared, so that it plans each once for a connection. Use the
ORM for everything that is not on the path of every call.
"""

import inspect
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import AutoField, Expression, Field, Model, QuerySet
from django.db.models.base import ModelState
from pydantic_core import from_json

Row = TypeVar("Row")

# By kind of field, the values that Django would pass on unchanged.
_AS_THEY_ARE = {
    models.CharField: str,
    models.TextField: str,
    models.BooleanField: bool,
    models.PositiveIntegerField: int,
    models.PositiveSmallIntegerField: int,
}


class Statement(NamedTuple):
    sql: str
    values: list[Any]


class _Slot(Expression):
    """Stands for the parameter at `index` while a query is compiled."""

    def __init__(self, index: int) -> None:
        super().__init__(output_field=Field())
        self.index = index

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class Select(Generic[Row]):
    """`Select(lambda id: Call.objects.filter(id=id))(call_id)` gives a list of what that would.

    The query gives models, perhaps with `select_related`, or tuples from `values_list`. Its
    parameters are texts, integers, UUIDs or times, and never None. No column may be a float.
    """

    def __init__(self, query: Callable[..., QuerySet[Any, Row]]) -> None:
        self._query = query

    def __call__(self, *values: str | int | UUID | datetime) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        sql, places, load, converters, make = self._compiled
        bound = [_adapted(values[place], database) for place in places]
        found = []
        for row in map(load, _run(database, Statement(sql, bound))):
            for place, convert, column in converters:
                if row[place] is not None:
                    row[place] = convert(row[place], column, database)
            found.append(make(row))
        return found

    @cached_property
    def _compiled(self) -> tuple[str, list[int], Any, list[Any], Any]:
        slots = map(_Slot, range(len(inspect.signature(self._query).parameters)))
        compiler: Any = self._query(*slots).query.get_compiler(DEFAULT_DB_ALIAS)
        sql, places = _with_constants(compiler)
        columns = [selected[0] for selected in compiler.select]
        converters = [
            (place, convert, column)
            for place, (steps, column) in compiler.get_converters(columns).items()
            for convert in steps
        ]
        gives_tuples = compiler.query.values_select or compiler.query.annotation_select
        make = tuple if gives_tuples else _maker(compiler.klass_info, columns)
        if compiler.connection.vendor == "sqlite":
            return _in_one_column(sql, len(columns)), places, _unpacked, converters, make
        return sql, places, list, converters, make


def _with_constants(compiler: Any) -> tuple[str, list[int]]:
    """A plan that is kept must know which status is meant: most are common, and these are rare."""
    sql, parameters = compiler.as_sql()
    quoted = compiler.connection.schema_editor().quote_value
    texts = ["%s" if type(one) is _Slot else quoted(one).replace("%", "%%") for one in parameters]
    places = [one.index for one in parameters if type(one) is _Slot]
    return sql.replace("%%", "%%%%") % tuple(texts), places


def _in_one_column(sql: str, width: int) -> str:
    """Python 3.11's driver gives up the interpreter for each column, and queues to get it back."""
    names = ", ".join(f"column{place}" for place in range(width))
    return f"WITH found ({names}) AS ({sql}) SELECT json_array({names}) FROM found"


def _unpacked(row: tuple[str]) -> Any:
    return from_json(row[0])


def insertion(*rows: Model) -> Statement:
    """Stores new rows of one model."""
    database = connections[DEFAULT_DB_ALIAS]
    fields, sql = _insertion(type(rows[0]), len(rows))
    values = [
        _saved(field, field.pre_save(row, True), database) for row in rows for field in fields
    ]
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return Statement(sql, values)


def update(row: Model, names: Iterable[str], **expected: Any) -> Statement:
    """Writes these fields of a row, if the stored one has the `expected` values."""
    database = connections[DEFAULT_DB_ALIAS]
    changed, compared, sql = _updating(type(row), tuple(names), tuple(expected))
    values = [_saved(field, getattr(row, field.attname), database) for field in changed]
    for field, value in zip(compared, [row.pk, *expected.values()], strict=True):
        values.append(_saved(field, value, database))
    return Statement(sql, values)


def write(*writes: Statement) -> bool:
    """Carry out writes to different rows, on PostgreSQL in one trip. Whether the last met a row."""
    database = connections[DEFAULT_DB_ALIAS]
    *others, last = writes
    if database.vendor == "postgresql" and others:
        steps = ", ".join(f"step{number} AS ({one.sql})" for number, one in enumerate(others))
        values = [value for one in writes for value in one.values]
        others, last = [], Statement(f"WITH {steps} {last.sql}", values)
    for one in others:
        _run(database, one)
    return bool(_run(database, Statement(f"{last.sql} RETURNING 1", last.values)))


def _run(database: Any, statement: Statement) -> list[tuple[Any, ...]]:
    """What Django does around a query, less its cursors."""
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    database.validate_no_broken_transaction()
    if database.queries_logged:
        database.queries_log.append({"sql": statement.sql, "time": "0"})
    with database.wrap_database_errors:
        rows: list[tuple[Any, ...]] = database.run(*statement)
    return rows


@cache
def _insertion(model: type[Model], count: int) -> tuple[list[Any], str]:
    meta: Any = model._meta
    fields = [field for field in meta.concrete_fields if not isinstance(field, AutoField)]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    rows = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * count)
    return fields, f"INSERT INTO {meta.db_table} ({columns}) VALUES {rows}"


@cache
def _updating(
    model: type[Model], names: tuple[str, ...], expected: tuple[str, ...]
) -> tuple[list[Any], list[Any], str]:
    meta: Any = model._meta
    changed = [meta.get_field(name) for name in names]
    compared = [meta.pk, *map(meta.get_field, expected)]
    sets, tests = ([f'"{field.column}" = %s' for field in some] for some in (changed, compared))
    sql = f"UPDATE {meta.db_table} SET {', '.join(sets)} WHERE {' AND '.join(tests)}"
    return changed, compared, sql


def _saved(field: Any, value: Any, database: Any) -> Any:
    if (value is None and field.null) or type(value) is _AS_THEY_ARE.get(type(field)):
        return value
    return field.get_db_prep_save(value, database)


def _adapted(value: Any, database: Any) -> Any:
    if isinstance(value, datetime):
        return database.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def _maker(described: dict[str, Any], columns: list[Any]) -> Callable[[list[Any]], Any]:
    """From a row to the model that Django's compiler has `described`, as unpickling would."""
    model, places = described["model"], described["select_fields"]
    names = [columns[place].target.attname for place in places]
    related = [
        (one["field"].cache_name, _maker(one, columns))
        for one in described.get("related_klass_infos", ())
    ]

    def make(row: list[Any]) -> Any:
        if row[places[0]] is None:  # An outer join found none.
            return None
        found, state = model.__new__(model), ModelState()
        state.adding, state.db = False, DEFAULT_DB_ALIAS
        state.fields_cache = {name: make_other(row) for name, make_other in related}
        vars(found).update(zip(names, map(row.__getitem__, places), strict=True), _state=state)
        return found

    return make
