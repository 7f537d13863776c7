"""Copy rows out of one database and into another, as given migrations define them."""

from collections.abc import Generator, Iterable, Sequence
from itertools import groupby
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection
from django.db.models import Model

from toolhub.audit.snapshot import streamed_rows
from toolhub.calls.deployment.installation import our_apps
from toolhub.database import django_internals

Migrations = Sequence[Sequence[str]]

# A backup outlives the processes and requests that these describe. Sessions and lock-outs are in
# Django's and django-axes's tables, none of which is copied. Triggers rebuild the search index.
_LEFT_OUT = {"calls_server", "calls_worker", "audit_verification", "approvals_sentform"}
# A restored refresh token may have been used since, and an issuer takes its reuse for theft.
_LEFT_OUT |= {"sources_signinvalue"}
_WITH_LARGE_ROWS = {"calls_payload", "runs_passage"}


def applied() -> list[list[str]]:
    done = django_internals.applied_migrations()
    return sorted([app, name] for app, name in done if app in our_apps())


def are_known(migrations: Migrations) -> bool:
    return set(_nodes(migrations)) <= django_internals.known_migrations()


def migrate_to(migrations: Migrations) -> None:
    django_internals.migrate_to(_nodes(migrations))


def models_after(migrations: Migrations) -> list[type[Model]]:
    models = django_internals.models_after(_nodes(migrations))
    ours = (model for model in models if model._meta.app_label in our_apps())
    return [model for model in ours if model._meta.db_table not in _LEFT_OUT]


def not_empty() -> list[str]:
    """Return the tables that hold anything more than `toolhub migrate` puts there."""
    models = apps.get_models(include_auto_created=True)
    ours = {model._meta.db_table for model in models if model._meta.app_label in our_apps()}
    present = ours.intersection(connection.introspection.table_names())
    return sorted(filter(_has_rows, present - _LEFT_OUT - {"calls_installation"}))


def dump(models: list[type[Model]]) -> Generator[Any, None, None]:
    """Yield the entries of a backup. The caller must have taken a snapshot."""
    for model in models:
        table, fields = model._meta.db_table, model._meta.concrete_fields
        yield {"table": table, "columns": [field.column for field in fields]}
        rows = model._base_manager.order_by("pk").values_list(*(one.attname for one in fields))
        with streamed_rows(rows, 10 if table in _WITH_LARGE_ROWS else 1000) as stream:
            yield from stream


def load(models: list[type[Model]], entries: Iterable[Any]) -> None:
    """Insert the rows as they are: no default, clock or hook of a model may touch one.

    The caller holds a transaction, and has put off the checking of references.
    """
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM calls_installation")
        for is_heading, group in groupby(entries, lambda entry: isinstance(entry, dict)):
            if is_heading:
                *_, heading = group  # Those before it head empty tables.
            else:
                _insert(cursor, heading["table"], heading["columns"], group)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    connection.check_constraints()


def _insert(cursor: Any, table: str, columns: list[str], rows: Iterable[Any]) -> None:
    quote = connection.ops.quote_name
    target = f"{quote(table)} ({', '.join(map(quote, columns))})"
    if connection.vendor == "sqlite":
        marks = ", ".join("?" * len(columns))
        with connection.wrap_database_errors:  # Django's own cursor would keep every row in memory.
            connection.connection.executemany(f"INSERT INTO {target} VALUES ({marks})", rows)
        return
    with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    cursor.execute(f"ANALYZE {quote(table)}")  # Or the first queries are planned for empty tables.


def _has_rows(table: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
        return cursor.fetchone() is not None


def _nodes(migrations: Migrations) -> list[tuple[str, str]]:
    return [(app, name) for app, name in migrations]
