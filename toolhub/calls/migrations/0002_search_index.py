from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# The index holds the starts of a call's id too, which name periods in which the call was made.
LENGTHS = (4, 5, 6)
TERMS = " || ' ' || ".join(["{0}.terms", *(f"substr({{0}}.call_id, 1, {n})" for n in LENGTHS)])
PERIODS = ", ".join(f"left(call_id::text, {n})" for n in LENGTHS)

ADD = (
    "INSERT INTO calls_terms (rowid, terms) "
    f"SELECT new.id, {TERMS.format('new')} WHERE new.terms NOT NULL;"
)
REMOVE = (
    "INSERT INTO calls_terms (calls_terms, rowid, terms) "
    f"SELECT 'delete', old.id, {TERMS.format('old')} WHERE old.terms NOT NULL;"
)

# A SQLite migration that rebuilds `calls_payload` must put these triggers back. FTS5's own
# `rebuild` would leave out the periods.
INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE calls_terms USING fts5(terms, content=calls_payload, "
        "content_rowid=id, tokenize=ascii, detail=none, columnsize=0)",
        f"CREATE TRIGGER calls_terms_insert AFTER INSERT ON calls_payload BEGIN {ADD} END",
        f"CREATE TRIGGER calls_terms_delete AFTER DELETE ON calls_payload BEGIN {REMOVE} END",
        "CREATE TRIGGER calls_terms_update AFTER UPDATE OF id, call_id, terms ON calls_payload "
        f"BEGIN {REMOVE} {ADD} END",
    ],
    # The write that fills the pending list must merge it, so a short list keeps that write quick.
    "postgresql": [
        "CREATE INDEX calls_terms ON calls_payload "
        f"USING gin (((string_to_array(terms, ' ', '') || ARRAY[{PERIODS}]) COLLATE \"C\")) "
        "WITH (gin_pending_list_limit = 256) WHERE terms IS NOT NULL"
    ],
}


def add_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("calls", "0001_initial")]
    operations = [migrations.RunPython(add_index)]
