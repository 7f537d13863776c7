"""What a rule with a fact adds to a submission and to a claim, among many calls of one agent."""

import argparse
import os
import platform
import secrets
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from datetime import timedelta

import django

POLICY = """\
rules:
  - name: with-a-fact
    tools: [refund]
    facts: {order: {tool: lookup, arguments: {order_id: args.order_id}}}
    when: args.amount <= facts.order.total && facts.order.status == "delivered"
    effect: allow
  - {name: without, tools: [plain_refund], when: args.amount <= 100, effect: allow}
"""


def install():
    from django.core.management import call_command

    from agents.identity import agent_actions
    from toolhub import define_tool
    from toolhub.audit.actors import operator
    from toolhub.calls.actions.apply_policy import apply_policy
    from toolhub.calls.deployment import catalogue
    from toolhub.calls.deployment.installation import prepare_database
    from toolhub.tools.loading import Toolbox

    def lookup(order_id: str) -> dict:
        return {"order_id": order_id, "total": 100, "status": "delivered"}

    def refund(order_id: str, amount: float) -> dict:
        return {"order_id": order_id, "refunded": amount}

    call_command("migrate", verbosity=0)
    prepare_database()
    refunds = [define_tool(name=name)(refund) for name in ("refund", "plain_refund")]
    catalogue.set_toolbox(Toolbox([define_tool(read_only=True)(lookup), *refunds]))
    catalogue.register()
    apply_policy(POLICY, groups=[], actor=operator())
    return agent_actions.add_agent("agent", ["*"], actor=operator())[0]


class Shop:
    """Submits, claims and runs real calls."""

    def __init__(self, agent):
        from toolhub.calls.actions.attempts import WorkerIdentity

        self.agent, self.worker = agent, WorkerIdentity(uuid.uuid4(), "bench")

    def submit(self, tool, order_id, **more):
        from toolhub.calls.actions import submission

        request = submission.Request(tool, {"order_id": order_id, **more})
        return submission.submit(self.agent, request)[0]

    def run(self, tool, order_id, **more):
        from toolhub.calls.models import Call
        from toolhub.worker import runner

        runner.run((call := self.submit(tool, order_id, **more)).id, self.worker)
        return Call.objects.get(id=call.id)

    def seconds(self, tool, order_id, amount, status):
        """Time a submission, its CPU here, and its claim if it is allowed. The call then ends."""
        from toolhub.calls.actions import attempts, cancellation
        from toolhub.calls.status import Status

        began, used = time.perf_counter(), time.process_time()
        call = self.submit(tool, order_id, amount=amount)
        submitted, used = time.perf_counter(), time.process_time() - used
        assert call.status == status, call.read("verdict")
        if status == "pending":
            cancellation.cancel(call.id, actor=self.agent.actor)
            return submitted - began, used, 0
        assert attempts.claim(call.id, self.worker)
        claimed = time.perf_counter()
        attempts.finish(call.id, 1, attempts.Outcome(Status.SUCCEEDED), actor=self.worker.actor)
        return submitted - began, used, claimed - submitted


def fill(shop, count, span):
    """Copy real calls, without their events: for each order, three lookups and then a refund."""
    from django.db import connection, transaction
    from django.utils import timezone

    from toolhub.calls.models import Call, Payload
    from toolhub.calls.models.calls import first_id_at
    from toolhub.calls.search import tokenizer

    models = [shop.run("lookup", "ORDER")] * 3 + [shop.run("plain_refund", "ORDER", amount=5)]
    fields = Call._meta.concrete_fields
    rows = [
        {one.column: one.get_db_prep_save(getattr(call, one.attname), connection) for one in fields}
        for call in models
    ]
    texts = [[(k, call.payload(k).text) for k in ("arguments", "result")] for call in models]
    first = timezone.now() - span

    def insert(table, columns, values):
        names = ", ".join(f'"{name}"' for name in columns)
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                places = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({places})", values)
                return
            with cursor.copy(f"COPY {table} ({names}) FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)

    for start in range(0, count, 20_000):
        calls, payloads, terms = [], [], {}
        for number in range(start, min(start + 20_000, count)):
            at = first + span * (number / count)
            call_id, stored = f"{first_id_at(at).int + number:032x}", at.isoformat(" ")[:-6]
            times = dict.fromkeys(("created_at", "started_at", "finished_at"), stored)
            calls.append(tuple((rows[number % 4] | times | {"id": call_id}).values()))
            for kind, text in texts[number % 4]:
                text = text.replace("ORDER", f"ORD-{number // 4:08}")
                terms[text] = terms.get(text) or tokenizer.indexed(text)
                payloads.append((call_id, 1, kind, len(text), text, terms[text]))
        with transaction.atomic():
            insert(Call._meta.db_table, list(rows[0]), calls)
            columns = "call_id", "seq", "kind", "size", "text", "terms"
            insert(Payload._meta.db_table, columns, payloads)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def compare(shop, title, order_of, amount=100, status="queued", samples=100):
    """Alternate between a rule with a fact and one without, which give the same verdict."""
    times = {"refund": [], "plain_refund": []}
    for number in range(samples):
        order_id = order_of(number)
        for tool, taken in times.items():
            taken.append(shop.seconds(tool, order_id, amount, status))
    with_fact, plain = (map(statistics.median, zip(*one, strict=True)) for one in times.values())
    parts = zip(("submission", "its CPU", "claim"), plain, with_fact, strict=True)
    said = [f"{name} {a * 1000:.2f} ms {(b - a) * 1000:+.2f}" for name, a, b in parts if a]
    print(f"  {title}: {'; '.join(said)}", flush=True)


def measure(count, days):
    shop = Shop(install())
    fill(shop, count, timedelta(days=days))
    print(f"{count:,} calls in {days:g} days. Medians without a fact, and what one adds:")

    def looked_up(order_id):
        shop.run("lookup", order_id)
        return order_id

    compare(shop, "just looked up", lambda number: looked_up(f"NEW-{number}"))
    compare(shop, "missing", lambda number: f"NONE-{number}", 500, "pending")
    looked_up("OLD")
    for changes in range(1, 1001):
        shop.run("plain_refund", f"OTHER-{changes}", amount=5)
        if changes in (20, 200, 1000):
            compare(shop, f"{changes:,} other changes since", lambda _: "OLD", 500, "pending")
    compare(shop, "missing, with a word that all calls have", lambda _: "ORD", 500, "pending", 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=1)
    parser.add_argument("--postgres", action="store_true", help="start and use a PostgreSQL")
    options = parser.parse_args()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with ExitStack() as started:
        home = started.enter_context(tempfile.TemporaryDirectory(prefix="toolhub-facts-"))
        for name in [name for name in os.environ if name.startswith("TOOLHUB_")]:
            del os.environ[name]
        os.environ.update(TOOLHUB_HOME=home, DJANGO_SETTINGS_MODULE="toolhub.settings")
        if options.postgres:
            from tests.rig.services import Postgres, Redis

            postgres, redis = (started.enter_context(closing(one())) for one in (Postgres, Redis))
            os.environ.update(
                TOOLHUB_DATABASE_URL=postgres.new_database(),
                TOOLHUB_REDIS_URL=redis.url,
                TOOLHUB_SECRET_KEY=secrets.token_hex(32),
            )
        os.chdir(home)  # Away from any .env file, which could name a real database.
        django.setup()
        measure(options.calls, options.days)


if __name__ == "__main__":
    main()
