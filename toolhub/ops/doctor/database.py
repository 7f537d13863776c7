"""Check the database and the installation in it: its keys, record, workers, tools and policy."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.utils import timezone

from toolhub.audit import sealing, witness
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls import policies
from toolhub.calls.actions import unknown_outcomes
from toolhub.calls.deployment import catalogue, installation
from toolhub.calls.deployment.rollout import live_servers
from toolhub.calls.deployment.workers import Registry, live_workers
from toolhub.calls.models import Registration
from toolhub.display import counted, listed
from toolhub.ops.doctor.findings import Finding, Findings, failure, ok, warning
from toolhub.policy import parsing
from toolhub.policy.errors import PolicyError
from toolhub.sources.mcp import sign_ins
from toolhub.sources.models import Source
from toolhub.worker.leases import PRESENCE

MOST_SKEW_SECONDS = 2
MOST_SEALING_LAG_SECONDS = 60

_DURABILITY = ("fsync", "synchronous_commit")


def database() -> Findings:
    is_sqlite = connection.vendor == "sqlite"
    installation.check_sqlite()
    if not installation.exists():
        yield failure(
            f"There is no installation in {installation.place()}.",
            f"Run `toolhub migrate`, or mend TOOLHUB_{'HOME' if is_sqlite else 'DATABASE_URL'}.",
        )
        return
    if not is_sqlite:
        yield from _postgresql()
    version = ".".join(map(str, connection.get_database_version()))
    yield ok(f"{connection.display_name} {version}, in {installation.place()}.")


def _postgresql() -> Findings:
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, setting FROM pg_settings")
        said = dict(cursor.fetchall())
        cursor.execute("SELECT sum(numbackends) FROM pg_stat_database")
        [used] = cursor.fetchone()
    if said["transaction_read_only"] == "on":
        yield failure("It is read-only.", "Point TOOLHUB_DATABASE_URL at the primary.")
    for name in _DURABILITY:
        if said[name] == "off":
            yield warning(
                f"{name} is off, so a crash can lose calls and decisions that were acknowledged.",
                "Turn it on in postgresql.conf.",
            )
    if connection.is_pooled and said["jit"] == "on":  # type: ignore[attr-defined]
        yield warning(
            "jit is on, which slows searches, and Toolhub cannot turn it off through a pooler.",
            "Run `ALTER ROLE CURRENT_USER SET jit = off` as Toolhub's user, and have the pooler "
            "reconnect.",
        )
    if used > 0.8 * int(said["max_connections"]):
        yield warning(
            f"{used} of its {said['max_connections']} connections are in use.",
            "Raise max_connections, or lower TOOLHUB_THREADS or TOOLHUB_CONCURRENCY.",
        )


def migrations() -> Findings:
    if not installation.is_migrated():
        yield failure("Some have not been applied.", "Make a backup, then run `toolhub migrate`.")
    yield ok("All are applied.")


def secret_key() -> Findings:
    installation.compare_secret_key()
    yield ok("It is this database's.")


def signing_key() -> Findings:
    try:
        installation.check_signing_key()
    except installation.NotReady as error:
        if not settings.REDIS_URL:
            raise
        yield failure(str(error), "On a machine with only workers, this does not matter.")
    yield ok("It is the one that seals the record.")


def workers() -> Findings:
    registry = Registry()
    if not registry.members:
        start = "toolhub worker" if settings.REDIS_URL else "toolhub serve"
        yield failure("None is running, so no call can.", f"Start `{start}`.")
        return
    if without_a_worker := registry.without_a_worker:
        queued = sum(one.queued for one in without_a_worker)
        yield failure(
            f"No worker holds the current {listed(one.version.name for one in without_a_worker)} "
            f"({counted(queued, 'call')} queued).",
            "Start one with the servers' tools, and with no --queue or with "
            f"--queue {','.join(sorted({one.queue for one in without_a_worker}))}.",
        )
    for member in registry.members:
        if member.outdated:
            names = listed(version.name for version in member.outdated)
            yield warning(
                f"{member.worker} holds an older definition of {names}.",
                "Restart it with the servers' tools.",
            )
        if member.unregistered:
            yield warning(
                f"{member.worker} holds {counted(member.unregistered, 'definition')} that no "
                "server has offered.",
                "Give it and the servers the same files.",
            )
    places = sum(member.worker.concurrency for member in registry.members)
    yield ok(
        f"{len(registry.members)} running, with room for {counted(places, 'call')} at once. "
        "Every tool is held."
    )


def definitions() -> Findings:
    by_tools = defaultdict(list)
    for server in live_servers().order_by("name"):
        by_tools[tuple(server.versions)].append(server.name)
    if len(by_tools) > 1:
        groups = (f"{counted(len(key), 'tool')} on {listed(by_tools[key])}" for key in by_tools)
        yield warning(
            f"The servers offer different Python tools: {'; '.join(groups)}.",
            "Finish the rollout, or stop the server that has the wrong ones.",
        )
    offered = dict(Registration.objects.values_list("name", "version"))
    held = map(catalogue.as_registered, catalogue.loaded_tools().values())
    if differing := [one.name for one in held if offered.get(one.name) != one.definition.digest]:
        yield warning(
            f"The files here differ from what the servers offer, in {listed(differing)}.",
            "Restart the servers and workers on the same files.",
        )
    yield ok("No tool here differs from what the servers offer.")


def calls() -> Findings:
    if policies.in_force().is_paused:
        yield warning("Everything is paused.", "Run `toolhub resume` when calls may start again.")
    if count := unknown_outcomes.unsettled().count():
        yield warning(
            f"The outcome of {counted(count, 'call')} is unknown.", "Settle each at /unknown."
        )
    yield ok("Nothing is paused, and every outcome is known.")


def policy() -> Findings:
    """Check the policy in force, which an upgrade keeps even if it would now be refused."""
    version = policies.current_version()
    try:
        parsing.parse(version.text if version else policies.EMPTY_TEXT, default_expiry=None)
    except PolicyError as error:
        yield failure(
            f"This release refuses the policy in force ({error}), so calls may be held or denied.",
            "Run `toolhub policy export`, mend the file, and apply it.",
        )
    yield ok("It is valid.")


def seals() -> Findings:
    try:
        seen, last = witness.seen(), sealing.latest()
        witness.check(seen, last)
        if last:
            sealing.tree_at(last)
    except BrokenRecord as error:
        yield failure(f"Nothing can be sealed: {error}.", "`toolhub audit verify` says more.")
        return
    if (lag := sealing.lag_seconds()) > MOST_SEALING_LAG_SECONDS:
        yield failure(
            f"An event has waited {lag:,.0f} s to be sealed.",
            "Start `toolhub serve`. If one is running, its log says why it does not seal.",
        )
    yield ok("The record is being sealed. `toolhub audit verify` checks all of it.")


def clocks() -> Findings:
    remedy = "Leases and expiry go by each machine's clock: run NTP on all of them."
    now = timezone.now()
    if connection.vendor != "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp()")
            theirs: datetime = cursor.fetchone()[0]
        skew = max(theirs - timezone.now(), now - theirs).total_seconds()
        if skew > MOST_SKEW_SECONDS:
            yield failure(f"This machine and the database differ by {skew:,.0f} s.", remedy)
    for worker in list(live_workers()):
        ahead = worker.alive_until - PRESENCE - timezone.now()
        if ahead > timedelta(seconds=MOST_SKEW_SECONDS):
            yield failure(f"{worker} is {ahead.total_seconds():,.0f} s ahead of here.", remedy)
    yield ok("Neither the database nor a worker is seen to differ from this machine.")


def sources() -> Findings:
    """Check that no hosted MCP server is waiting for an admin to sign in."""
    for source in Source.objects.order_by("name"):
        if fault := sign_ins.fault_of(source):
            yield Finding("warn", f"Calls of {source.name} fail: {fault}.")
    yield ok("None is waiting for an admin to sign in.")
