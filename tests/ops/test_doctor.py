import shutil
import sqlite3
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from approvals.models import Delivery, Destination
from tests.conftest import OPERATOR
from tests.ops.conftest import installation
from tests.rig.services import free_port
from toolhub.audit import operations, sealing, witness
from toolhub.calls.models import PolicyVersion, Worker
from toolhub.ops.doctor import checks, database, machine, notifications, people
from toolhub.worker.leases import LeaseKeeper


def report(stack):
    done = stack.cli("doctor", check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return " ".join(done.stdout.split())


def faults(check):
    return " ".join(f"{one.level} {one.text}" for one in check() if one.level != "ok")


def test_it_names_each_fault_and_changes_nothing(stopped):
    home = stopped.folder / "home"
    (home / "secret.key").chmod(0o644)
    stopped.env |= {
        "TOOLHUB_REDIS_URI": "redis://",
        "TOOLHUB_TOOLS": "missing.py",
        "TOOLHUB_SIGNING_KEY": "another",
        "TOOLHUB_TRUSTED_PROXIES": "nginx",
    }
    before = {path: path.read_bytes() for path in home.iterdir()}

    said = report(stopped)

    assert {path: path.read_bytes() for path in home.iterdir()} == before
    for finding in [
        "warn settings TOOLHUB_REDIS_URI is not a setting. Did you mean TOOLHUB_REDIS_URL?",
        "FAIL settings 'nginx' in TOOLHUB_TRUSTED_PROXIES matches no proxy.",
        f"FAIL files {home}/secret.key is open to other accounts (644). Run: chmod 600",
        "FAIL tools There is no tools file at",
        "FAIL signing key The signing key is not the one",
        "FAIL workers None is running, so no call can. Start `toolhub serve`.",
        "warn calls Everything is paused. Run `toolhub resume`",
        "warn calls The outcome of 6 calls is unknown.",
        "warn notifications Their links lead to the reader's own machine. Set TOOLHUB_URL",
    ]:
        assert finding in said


def test_it_makes_up_neither_a_missing_key_nor_a_missing_home(stopped):
    home = stopped.folder / "home"
    (home / "secret.key").unlink()
    assert "FAIL secret key The secret key is not the one" in report(stopped)
    assert not (home / "secret.key").exists()

    shutil.rmtree(home)
    assert "FAIL database There is no installation" in report(stopped)
    assert not home.exists()


def test_it_checks_what_it_can_while_everything_is_down(tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    said = report(
        installation(
            tmp_path,
            DATABASE_URL=f"postgresql://toolhub:hunter2@{nowhere}/toolhub",
            REDIS_URL=f"redis://:hunter2@{nowhere}",
            SECRET_KEY="short",
            URL=f"https://{nowhere}",
        )
    )

    for finding in [
        "warn settings TOOLHUB_SECRET_KEY is shorter",
        "FAIL redis Redis cannot be used",
        "FAIL address No proxy is trusted",
        f"warn address https://{nowhere} does not answer",
        "FAIL database The database cannot be used",
        "skip workers See database.",
    ]:
        assert finding in said
    assert "hunter2" not in said


def test_a_sqlite_that_is_too_old_fails_the_doctor_and_stops_every_command(db, monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    said = "This Python has SQLite 3.34.1, and Toolhub needs 3.35."

    found = dict(checks.examine())["database"]

    assert (found.level, said in found.text) == ("FAIL", True)
    for command in ["migrate"], ["tool", "list"]:
        with pytest.raises(CommandError, match=said):
            call_command(*command)


def test_a_migration_that_is_owed(hub):
    assert not faults(database.migrations)
    MigrationRecorder.Migration.objects.filter(app="runs").delete()
    assert "run `toolhub migrate`" in faults(database.migrations)


def test_a_condition_that_only_an_earlier_release_took(hub):
    version = hub.apply([{"name": "ids", "effect": "deny", "when": "args.id.matches('a{20}')"}])
    assert not faults(database.policy)
    PolicyVersion.objects.update(text=version.text.replace("{20}", "{2000}"))
    assert "FAIL This release refuses the policy in force (line 1" in faults(database.policy)


def test_too_few_reviewers(hub):
    assert not faults(people.reviewers)
    hub.apply([{"name": "two", "tools": ["refund"], "effect": "ask", "approvals": 2}])
    hub.submit()
    assert "too few for 1 pending call" in faults(people.reviewers)
    assert "rule two asks for 2 approvals" in faults(people.reviewers)
    type(hub.reviewer).objects.update(is_active=False)
    assert "FAIL Nobody can decide" in faults(people.reviewers)


def test_a_destination_that_fails(hub):
    hook = Destination.objects.create(name="shop", is_webhook=True)
    Delivery.objects.create(destination=hook, attempts=1, detail="It answered 500.")
    assert "The last one to 'shop' failed: It answered 500." in faults(notifications.deliveries)
    Delivery.objects.create(destination=hook, attempts=1, state="sent")
    assert not faults(notifications.deliveries)


def test_sealing_that_lags_or_has_lost_its_tail(hub, monkeypatch, settings, tmp_path):
    settings.HOME = tmp_path
    monkeypatch.setattr(database, "MOST_SEALING_LAG_SECONDS", 0)
    assert "to be sealed. Start `toolhub serve`" in faults(database.seals)
    sealing.seal()
    assert not faults(database.seals)
    witness.note(sealing.sign_next(sealing.checked_head()))
    assert "run `toolhub audit accept-loss`" in faults(database.seals)
    operations.accept_loss(actor=OPERATOR)
    assert "accept-loss" not in faults(database.seals)


def test_a_worker_whose_clock_is_ahead(hub):
    LeaseKeeper(hub.worker, 1).announce()
    assert not faults(database.clocks)
    Worker.objects.update(alive_until=timezone.now() + timedelta(minutes=5))
    assert "run NTP" in faults(database.clocks)


@pytest.mark.parametrize(("mebibytes", "level"), [(50, "FAIL"), (500, "warn"), (5000, "")])
def test_a_disk_that_is_filling(monkeypatch, mebibytes, level):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=mebibytes << 20))
    assert faults(machine.disk)[:4] == level


@pytest.mark.parametrize(
    ("seen_as", "fault"),
    [
        ("https://localhost", ""),
        ("http://localhost", "FAIL The server behind https://localhost does not know"),
        ("https://upstream", "warn https://localhost/login answers 400"),
    ],
)
def test_a_proxy_that_hides_the_scheme_or_the_host(
    db, client, settings, monkeypatch, seen_as, fault
):
    def through_the_proxy(url, **_):
        scheme, _, host = seen_as.partition("://")
        return client.get("/login", secure=scheme == "https", headers={"Host": host})

    settings.PUBLIC_URL, settings.TRUSTED_PROXIES = "https://localhost", ["127.0.0.1"]
    settings.SECURE_HSTS_SECONDS = 60
    monkeypatch.setattr(machine.httpx, "get", through_the_proxy)

    said = faults(machine.address)

    assert said.startswith(fault) if fault else not said


def test_djangos_deployment_checks_are_clean_behind_a_tls_proxy(tmp_path):
    stack = installation(tmp_path, URL="https://toolhub.example.com", TRUSTED_PROXIES="127.0.0.1")

    assert "no issues (3 silenced)" in stack.cli("check", "--deploy").stdout
