"""Neither Django's admin nor its commands change anything off the record."""

from contextlib import nullcontext

import pytest
from django.core.management import CommandError, ManagementUtility, call_command, get_commands
from django.urls import URLPattern

from agents.admin import site
from agents.models import Person
from tests.rig.stack import PASSWORD
from toolhub.audit.models import Event
from toolhub.ops.refused_commands import REMEDIES

# They change no row that matters, or are plain access to the database, as its own client is.
LEFT_AS_THEY_ARE = {
    *("axes_list_attempts", "axes_reset_failure_logs", "axes_reset_logs", "check", "clearsessions"),
    *("collectstatic", "compilemessages", "createcachetable", "diffsettings", "dumpdata"),
    *("findstatic", "inspectdb", "makemessages", "makemigrations", "optimizemigration"),
    *("remove_stale_contenttypes", "sendtestemail", "showmigrations", "spectacular", "sqlflush"),
    *("sqlmigrate", "sqlsequencereset", "squashmigrations", "startapp", "startproject", "test"),
    *("testserver", "shell", "dbshell"),
}


@pytest.fixture
def admin(hub, client):
    client.force_login(
        hub.add_person("admin", "admin"), "django.contrib.auth.backends.ModelBackend"
    )
    return client


def test_a_password_is_changed_only_on_the_account_page(admin):
    new = "another password for tests"
    form = {"old_password": PASSWORD, "new_password1": new, "new_password2": new}

    replies = admin.get("/admin/password_change/"), admin.post("/admin/password_change/", form)

    assert [(reply.status_code, reply.url) for reply in replies] == [(302, "/account")] * 2
    assert Person.objects.get(name="admin").check_password(PASSWORD)


def test_the_admin_has_no_other_page_that_writes(admin, client):
    own = {one.name for one in site.get_urls() if isinstance(one, URLPattern)}
    readers = {"index", "app_list", "autocomplete", "jsi18n", "view_on_site", None}

    assert own - readers == {"login", "logout", "password_change", "password_change_done"}
    assert not [model for model in site._registry if model._meta.app_label in ("auth", "axes")]
    admin.post("/admin/logout/")
    assert Event.objects.latest("id").kind == "signed_out"
    reply = client.post("/admin/login/", {"username": "admin", "password": PASSWORD})
    assert (reply.url, client.get("/").status_code) == ("/login?next=/admin/", 302)


def test_every_command_of_another_app_has_been_looked_at():
    ours = ("toolhub", "agents", "approvals")

    assert {name for name, app in get_commands().items() if not app.startswith(ours)} == (
        LEFT_AS_THEY_ARE
    )


@pytest.mark.parametrize("name", REMEDIES)
def test_a_command_that_would_go_around_the_record_names_the_way(name):
    with pytest.raises(SystemExit, match="`toolhub "):
        ManagementUtility(["django-admin", name, "--noinput", "admin"]).execute()


@pytest.mark.parametrize("arguments", [["audit", "0001"], ["calls", "zero"], ["--fake"]])
def test_a_migration_is_neither_undone_nor_faked(db, monkeypatch, arguments):
    monkeypatch.setattr("toolhub.ops.management.commands.migrate.migrating", nullcontext)

    with pytest.raises(CommandError, match=r"Undoing a migration|cannot be faked"):
        call_command("migrate", *arguments, verbosity=0)
