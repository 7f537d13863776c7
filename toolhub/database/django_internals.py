"""Use the undocumented parts of Django's ORM: its compiler, connections and migration graph.

The two backends beside this module and `server.edge.handlers` extend Django's classes, and so
use such names too. tests/test_library_internals.py lists them all.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Lookup, Model, QuerySet
from django.db.models.base import ModelState
from django.db.models.expressions import Col
from django.db.models.query import ModelIterable, ValuesListIterable
from django.db.models.sql import Query

Instance = TypeVar("Instance", bound=Model)
Migration = tuple[str, str]
"""An app's label, and the name of one of its migrations."""

_COMPARISONS = ("exact", "gt", "gte", "lt", "lte")
_PARAMETER_TYPES = {
    "CharField": str,
    "TextField": str,
    "UUIDField": UUID,
    "DateTimeField": datetime,
}


class UnsupportedQuery(TypeError):
    def __init__(self, what: str) -> None:
        super().__init__(f"Select does not support {what}. Use the ORM for this query.")


class CompiledQuery(NamedTuple):
    sql: str
    parameters: list[tuple[int, type]]
    """For each placeholder, the position of the argument that fills it, and that one's type."""
    arity: int
    width: int
    converters: list[tuple[int, Callable[..., Any], Any]]
    """Each has a column's position, a function that converts its values, and the column."""
    build: Callable[[list[Any]], Any]
    locks_rows: bool


class _Parameter(Expression):
    """Stands for the argument at `index` while a query is compiled."""

    kind: type | None = None

    def __init__(self, index: int) -> None:
        super().__init__(output_field=Field())
        self.index = index

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        if self.kind is None:
            raise UnsupportedQuery(
                "a parameter that is not compared with a text, integer, UUID or time column "
                f"by one of {', '.join(_COMPARISONS)}"
            )
        return "%s", (self,)


def compile_query(make_query: Callable[..., QuerySet[Any, Any]]) -> CompiledQuery:
    """Compile the query that a function returns, or raise `UnsupportedQuery`."""
    arity = len(inspect.signature(make_query).parameters)
    rows: Any = make_query(*map(_Parameter, range(arity)))
    _check_methods(rows)
    for lookup in _lookups(rows.query):
        if isinstance(lookup.rhs, datetime):
            raise UnsupportedQuery("a fixed time, which would never advance")
        if isinstance(lookup.rhs, _Parameter) and lookup.lookup_name in _COMPARISONS:
            lookup.rhs.kind = _python_type(lookup.lhs.output_field)
    compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
    try:
        sql, values = compiler.as_sql()
    except EmptyResultSet:
        raise UnsupportedQuery("a filter that no row can match") from None
    columns = [selected[0] for selected in compiler.select]
    for column in columns:
        _check_column(column)
    # Constants go into the text, because the best plan depends on which status is meant.
    quoted = compiler.connection.schema_editor().quote_value
    texts = ["%s" if type(one) is _Parameter else quoted(one).replace("%", "%%") for one in values]
    gives_models = rows._iterable_class is ModelIterable
    return CompiledQuery(
        sql=sql.replace("%%", "%%%%") % tuple(texts),
        parameters=[
            (one.index, one.kind) for one in values if type(one) is _Parameter and one.kind
        ],
        arity=arity,
        width=len(columns),
        converters=[
            (place, convert, column)
            for place, (steps, column) in compiler.get_converters(columns).items()
            for convert in steps
        ],
        build=_model_builder(compiler.klass_info, columns, compiler.annotation_col_map)
        if gives_models
        else tuple,
        locks_rows=rows.query.select_for_update,
    )


def sql_of(rows: QuerySet[Any, Any]) -> tuple[str, list[Any]]:
    """Return the text and values of a query, to use inside another, even if no row can match."""
    sql, values = rows.query.get_compiler(DEFAULT_DB_ALIAS, elide_empty=False).as_sql()
    return sql, list(values)


def _check_methods(rows: Any) -> None:
    query, gives = rows.query, rows._iterable_class
    is_used = {
        "values(), or a flat or named list": gives not in (ModelIterable, ValuesListIterable),
        "prefetch_related()": rows._prefetch_related_lookups,
        "another database": rows.db != DEFAULT_DB_ALIAS,
        "distinct()": query.distinct,
        "extra()": query.extra,
        "union(), intersection() or difference()": query.combinator,
    }
    for what in filter(is_used.get, is_used):
        raise UnsupportedQuery(what)


def _check_column(column: Any) -> None:
    """Allow only the values that pass unchanged through the JSON in which SQLite returns a row."""
    kind = column.output_field.get_internal_type()
    is_stored_json = kind == "JSONField" and isinstance(column, Col)
    if not (_python_type(column.output_field) or kind == "BooleanField" or is_stored_json):
        raise UnsupportedQuery(f"this {kind} as a column")


def _python_type(field: Any) -> type | None:
    if field.is_relation:
        return _python_type(field.target_field)
    kind = field.get_internal_type()
    return int if kind.endswith(("IntegerField", "AutoField")) else _PARAMETER_TYPES.get(kind)


def _lookups(node: Any) -> Iterator[Any]:
    """Yield each condition in a query or an expression, with those of its subqueries."""
    if isinstance(node, Lookup):
        yield node
    if isinstance(node, Query):
        parts = [node.where, *node.annotations.values()]
    else:
        parts = getattr(node, "get_source_expressions", list)()
    for part in parts:
        yield from _lookups(part)


def _model_builder(
    described: dict[str, Any], columns: list[Any], annotations: dict[str, int]
) -> Callable[[list[Any]], Any]:
    """Return a function that builds a model from a row as unpickling would, without `__init__`."""
    model, places = described["model"], described["select_fields"]
    if described.get("reverse"):
        raise UnsupportedQuery("select_related() on a reverse relation")
    if model.__init__ is not Model.__init__ or model.from_db.__func__ is not _FROM_DB:
        raise UnsupportedQuery(f"{model.__name__}, which has its own __init__ or from_db")
    names = [columns[place].target.attname for place in places]
    first, primary_key = places[0], places[names.index(model._meta.pk.attname)]
    assert places == list(range(first, first + len(places)))
    related = [
        (one["field"].cache_name, _model_builder(one, columns, {}))
        for one in described.get("related_klass_infos", ())
    ]

    def build(row: list[Any]) -> Any:
        if row[primary_key] is None:  # An outer join found no row.
            return None
        found, state = model.__new__(model), ModelState()
        state.adding, state.db, state.fields_cache = False, DEFAULT_DB_ALIAS, {}
        for name, build_other in related:
            state.fields_cache[name] = build_other(row)
        vars(found).update(zip(names, row[first:], strict=False), _state=state)
        for name, place in annotations.items():
            setattr(found, name, row[place])
        return found

    return build


def unsaved(model: type[Instance], columns: dict[str, Any]) -> Instance:
    """Return a new row with all these columns, without the work of `__init__`."""
    row = model.__new__(model)
    vars(row).update(columns, _state=ModelState())
    return row


_FROM_DB = vars(Model)["from_db"].__func__


def run(
    database: Any, sql: str, values: list[Any], *, may_defer: bool = False
) -> list[tuple[Any, ...]]:
    """Run a statement with Django's usual checks, and return its rows.

    It skips Django's cursor, unless an `execute_wrapper` or the query log has to see it. It is then
    not prepared either, since a wrapper may give it a new text each time.
    """
    if database.execute_wrappers or database.queries_logged:
        with database.cursor() as cursor:
            cursor.execute(sql, values)
            return list(cursor.fetchall()) if cursor.description else []
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    database.validate_no_broken_transaction()
    with database.wrap_database_errors:
        rows = (database.defer if may_defer else database.run)(sql, values)
    return rows or []


def transaction_state() -> tuple[int, bool]:
    """Return how many atomic blocks are open, and whether a write would wait for a commit."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    raw, is_open = database.connection, False
    if raw is not None:
        with suppress(database.Database.Error):
            is_open = not database.autocommit or (
                raw.in_transaction
                if database.vendor == "sqlite"
                else raw.info.transaction_status.name in ("INTRANS", "INERROR")
            )
    return len(database.atomic_blocks), is_open


def applied_migrations() -> set[Migration]:
    return set(_executor().loader.applied_migrations)


def known_migrations() -> set[Migration]:
    """Return the migrations that this release has files for."""
    return set(_executor(is_connected=False).loader.graph.nodes)


def compare_migrations() -> tuple[set[Migration], bool]:
    """Return the applied migrations that this release lacks, and whether none is left to apply."""
    executor = _executor()
    loader = executor.loader
    unknown = set(loader.applied_migrations) - set(loader.disk_migrations)
    return unknown, not executor.migration_plan(loader.graph.leaf_nodes())


def models_after(migrations: Iterable[Migration]) -> list[type[Model]]:
    """Return the models as these migrations left them."""
    state = _executor(is_connected=False).loader.project_state(list(migrations))
    return list(state.apps.get_models(include_auto_created=True))


def migrate_to(targets: list[Migration]) -> None:
    """Apply these migrations and those that they depend on, and undo none."""
    executor = _executor()
    loader = executor.loader
    # Without a plan, Django would go back to a target that it has already passed.
    steps = dict.fromkeys(one for end in targets for one in loader.graph.forwards_plan(end))
    owed = [one for one in steps if one not in loader.applied_migrations]
    executor.migrate(targets, [(loader.get_migration(*one), False) for one in owed])


def _executor(*, is_connected: bool = True) -> Any:
    # It is imported here because pool processes never need it.
    from django.db.migrations.executor import MigrationExecutor

    return MigrationExecutor(connections[DEFAULT_DB_ALIAS] if is_connected else None)
