from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

WRITTEN = "id, chain, seq, kind, actor, at, body, hash, tag"
IS_SEALED = 'OLD."position" IS NOT NULL'
ABORT = "BEGIN SELECT RAISE(ABORT, 'events cannot be changed'); END"
REFUSE = "EXECUTE FUNCTION audit_refuse_change()"

TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER audit_event_no_update BEFORE UPDATE OF {WRITTEN} ON audit_event {ABORT}",
        f"CREATE TRIGGER audit_event_no_delete BEFORE DELETE ON audit_event {ABORT}",
        f"CREATE TRIGGER audit_event_no_move BEFORE UPDATE ON audit_event WHEN {IS_SEALED} {ABORT}",
        f"CREATE TRIGGER audit_checkpoint_no_update BEFORE UPDATE ON audit_checkpoint {ABORT}",
        f"CREATE TRIGGER audit_checkpoint_no_delete BEFORE DELETE ON audit_checkpoint {ABORT}",
    ],
    "postgresql": [
        "CREATE FUNCTION audit_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "RAISE EXCEPTION 'events cannot be changed' USING ERRCODE = 'restrict_violation'; END $$",
        f"CREATE TRIGGER audit_event_no_change BEFORE UPDATE OF {WRITTEN} OR DELETE OR TRUNCATE "
        f"ON audit_event FOR EACH STATEMENT {REFUSE}",
        "CREATE TRIGGER audit_event_no_move BEFORE UPDATE ON audit_event "
        f"FOR EACH ROW WHEN ({IS_SEALED}) {REFUSE}",
        "CREATE TRIGGER audit_checkpoint_no_change BEFORE UPDATE OR DELETE OR TRUNCATE "
        f"ON audit_checkpoint FOR EACH STATEMENT {REFUSE}",
    ],
}


def add_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in TRIGGERS[editor.connection.vendor]:
        editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]
    operations = [migrations.RunPython(add_triggers)]
