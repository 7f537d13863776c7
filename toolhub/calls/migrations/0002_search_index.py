from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

ADD = "INSERT INTO calls_terms (rowid, terms) SELECT new.id, new.terms WHERE new.terms NOT NULL;"
REMOVE = (
    "INSERT INTO calls_terms (calls_terms, rowid, terms) "
    "SELECT 'delete', old.id, old.terms WHERE old.terms NOT NULL;"
)

# A SQLite migration that rebuilds `calls_payload` must put these triggers back.
INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE calls_terms USING fts5(terms, content=calls_payload, "
        "content_rowid=id, tokenize=ascii, detail=none, columnsize=0)",
        f"CREATE TRIGGER calls_terms_insert AFTER INSERT ON calls_payload BEGIN {ADD} END",
        f"CREATE TRIGGER calls_terms_delete AFTER DELETE ON calls_payload BEGIN {REMOVE} END",
        "CREATE TRIGGER calls_terms_update AFTER UPDATE OF id, terms ON calls_payload "
        f"BEGIN {REMOVE} {ADD} END",
    ],
    # The write that fills the pending list must merge it, so a short list keeps that write quick.
    "postgresql": [
        "CREATE INDEX calls_terms ON calls_payload "
        "USING gin ((string_to_array(terms, ' ', '') COLLATE \"C\")) "
        "WITH (gin_pending_list_limit = 256) WHERE terms IS NOT NULL"
    ],
}


def add_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("calls", "0001_initial")]
    operations = [migrations.RunPython(add_index)]
