"""The queries that every call makes, compiled once.

Django builds and compiles a query afresh each time, which takes several times as long as running
it. On PostgreSQL these are also prepared, so that it plans each once for a connection. Use the
ORM for everything that is not on the path of every call.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import AutoField, Expression, Field, Model, QuerySet

Row = TypeVar("Row")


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
    parameters are texts, numbers, UUIDs or times, and never None.
    """

    def __init__(self, query: Callable[..., QuerySet[Any, Row]]) -> None:
        self._query = query

    def __call__(self, *values: str | int | UUID | datetime) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        compiler, sql, parameters, converters = self._compiled
        bound = [
            _adapted(values[one.index], database) if isinstance(one, _Slot) else one
            for one in parameters
        ]
        with _cursor(database) as cursor:
            cursor.execute(sql, bound)
            rows: Iterable[Any] = cursor.fetchall()
        if converters:
            rows = compiler.apply_converters(rows, converters)
        if compiler.query.values_select or compiler.query.annotation_select:
            return [tuple(row) for row in rows]  # type: ignore[misc]
        return [_instance(compiler.klass_info, compiler.select, row) for row in rows]

    @cached_property
    def _compiled(self) -> tuple[Any, str, Sequence[Any], Any]:
        slots = map(_Slot, range(len(inspect.signature(self._query).parameters)))
        compiler = self._query(*slots).query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns: list[Any] = [selected[0] for selected in compiler.select]
        return compiler, sql, parameters, compiler.get_converters(columns)


def insert(*rows: Model) -> None:
    """Store new rows of one model in one statement. A single row is given its generated id."""
    if not rows:
        return
    database = connections[DEFAULT_DB_ALIAS]
    fields, sql = _insertion(type(rows[0]), len(rows))
    values = [
        field.get_db_prep_save(field.pre_save(row, True), database)
        for row in rows
        for field in fields
    ]
    with _cursor(database) as cursor:
        cursor.execute(sql, values)
        generated = cursor.fetchall()
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    if len(rows) == 1 and rows[0].pk is None:
        rows[0].pk = generated[0][0]


def update(row: Model, names: Iterable[str], **expected: Any) -> bool:
    """Write these fields of a row, if the stored one has the `expected` values."""
    database = connections[DEFAULT_DB_ALIAS]
    changed, compared, sql = _updating(type(row), tuple(names), tuple(expected))
    values = [field.get_db_prep_save(getattr(row, field.attname), database) for field in changed]
    for field, value in zip(compared, [row.pk, *expected.values()], strict=True):
        values.append(field.get_db_prep_value(value, database))
    with _cursor(database) as cursor:
        cursor.execute(sql, values)
        return bool(cursor.rowcount)


@cache
def _insertion(model: type[Model], count: int) -> tuple[list[Any], str]:
    meta: Any = model._meta
    fields = [field for field in meta.concrete_fields if not isinstance(field, AutoField)]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    rows = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * count)
    sql = f'INSERT INTO {meta.db_table} ({columns}) VALUES {rows} RETURNING "{meta.pk.column}"'
    return fields, sql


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


def _cursor(database: Any) -> Any:
    return database.preparing_cursor() if database.vendor == "postgresql" else database.cursor()


def _adapted(value: Any, database: Any) -> Any:
    if isinstance(value, datetime):
        return database.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def _instance(described: dict[str, Any], select: list[Any], row: Sequence[Any]) -> Any:
    """The model that Django's compiler has `described`, or None where an outer join found none."""
    places = described["select_fields"]
    if row[places[0]] is None:
        return None
    names = [select[place][0].target.attname for place in places]
    found = described["model"].from_db(DEFAULT_DB_ALIAS, names, [row[place] for place in places])
    for related in described.get("related_klass_infos", ()):
        related["field"].set_cached_value(found, _instance(related, select, row))
    return found
