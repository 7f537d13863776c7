from typing import Any

from django.db import migrations

CHECKS = """
    SELECT conrelid::regclass::text, conname FROM pg_constraint
    WHERE conrelid = ANY ('{calls_call,calls_payload,calls_decision,audit_event}'::regclass[])
    AND pg_get_constraintdef(oid) ~ '^CHECK ..[a-z_]+ >= 0..$'
"""


def drop_checks(apps: Any, editor: Any) -> None:
    """Drop the checks that counts are not negative, which PostgreSQL parses for each write."""
    if editor.connection.vendor == "postgresql":
        with editor.connection.cursor() as cursor:
            cursor.execute(CHECKS)
            for table, name in cursor.fetchall():
                editor.execute(f"ALTER TABLE {table} DROP CONSTRAINT {editor.quote_name(name)}")


class Migration(migrations.Migration):
    dependencies = [("calls", "0012_held_calls"), ("audit", "0001_initial")]

    operations = [migrations.RunPython(drop_checks, migrations.RunPython.noop)]
