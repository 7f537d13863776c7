"""How fast a long history is read, exported and verified, and whether it slows submitting."""

import argparse
import html
import json
import os
import platform
import random
import re
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import psutil

from tests.rig.services import Postgres, Redis
from tests.rig.stack import ROOT, Stack

TOOLS = ROOT / "benchmarks/history_tools.py"
SUBMISSIONS, TURNS = 40, 10
PAIR_BUDGET, SLOWEST = 200, 12
REST = re.compile(rb'id="rest" hx-get="([^"]+)"')


def report(name, figure):
    print(f"{name:<40}{figure}", flush=True)


class KeptPostgres(Postgres):
    """A cluster that is moved to `folder` when new, and is left there."""

    def __init__(self, folder):
        super().__init__(durable=True)
        self.stop()
        folder.parent.mkdir(parents=True, exist_ok=True)
        if folder.exists():
            shutil.rmtree(self._folder)
        else:
            subprocess.run(["mv", self._folder, folder], check=True)  # It keeps the owner.
        self._folder = self._as["cwd"] = folder
        self.start()

    def close(self):
        self.stop()


def module(stack, name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.run(
        command, env=stack.env, cwd=ROOT, stdout=subprocess.PIPE, check=True
    ).stdout


def installation(folder, calls, services, cleanup, copies=1):
    """A stack on the history of this size in `folder`, which is generated unless it is there."""
    folder.mkdir(parents=True, exist_ok=True)
    stack = cleanup.enter_context(closing(Stack(folder, TOOLS, **services)))
    kept = folder / "generated.json"
    if kept.exists():
        stack.env |= json.loads(kept.read_text())
    if services and kept.exists():  # PostgreSQL is on another port by now.
        database = stack.env["TOOLHUB_DATABASE_URL"].rpartition("/")[2]
        stack.env["TOOLHUB_DATABASE_URL"] = services["postgres"].url(database)
    if not kept.exists():
        stack.env["TOOLHUB_SECRET_KEY"] = secrets.token_urlsafe(48)
        began = time.perf_counter()
        module(stack, "history_generator", "--calls", calls, "--copies", copies)
        report(f"generating {calls:,} calls", f"{time.perf_counter() - began:.0f} s")
        names = {"TOOLHUB_SECRET_KEY", "TOOLHUB_DATABASE_URL"} & stack.env.keys()
        kept.write_text(json.dumps({name: stack.env[name] for name in names}))
    stack.cli("migrate")  # A kept history may be older than the code.
    stack.plan = json.loads(module(stack, "history_plan"))
    stack.keys = stack.plan["keys"]
    return stack


class Visitor:
    """One client on one connection, with `http.client` so that it takes little of the CPU."""

    def __init__(self, stack, who):
        self._connection = HTTPConnection("127.0.0.1", stack.port)
        token, session = secrets.token_hex(16), stack.plan["sessions"].get(who)
        self._headers = {
            "Authorization": f"Bearer {stack.keys[who]}",
            "Cookie": f"toolhub_session={session}; toolhub_csrf={token}; toolhub_zone=Asia/Kolkata",
            "X-CSRFToken": token,
            "Content-Type": "application/x-www-form-urlencoded",
        }

    def open(self, path, body=None, headers=()):
        self._connection.request(
            "POST" if body else "GET", path, body, self._headers | dict(headers)
        )
        reply = self._connection.getresponse()
        assert reply.status in (200, 201), (path, reply.status, reply.read(500))
        return reply

    def timed(self, path, body=None, headers=()):
        began = time.perf_counter()
        text = self.open(path, body, headers).read()
        return (time.perf_counter() - began) * 1000, text

    def timed_parts(self, path, query):
        """The time of the reply, and of each that an unfinished page then asks for."""
        taken, text = self.timed(f"{path}?{query}")
        yield taken
        while rest := REST.search(text):
            taken, text = self.timed(
                path + html.unescape(rest[1].decode()), None, {"HX-Request": "true"}
            )
            yield taken

    def close(self):
        self._connection.close()


def time_pages(stack, repeats):
    for name, page in stack.plan["pages"].items():
        with closing(Visitor(stack, page["who"])) as visitor:
            visitor.timed(page["paths"][-1])
            paths = random.Random(0).choices(page["paths"], k=repeats)
            times, texts = zip(*map(visitor.timed, paths), strict=True)
        assert any(re.search(page["shows"].encode(), text) for text in texts), (
            f"{name} showed nothing."
        )
        p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
        verdict = "" if p95 < page["budget"] else f"  OVER {page['budget']} ms"
        report(name, f"p50 {statistics.median(times):6.1f} ms   p95 {p95:6.1f} ms{verdict}")


def report_pairs(name, times):
    *_, p95 = statistics.quantiles(times.values(), n=20, method="inclusive")
    over = sum(taken >= PAIR_BUDGET for taken in times.values())
    report(
        name,
        f"p50 {statistics.median(times.values()):6.1f} ms   p95 {p95:6.1f} ms   "
        f"{over} of {len(times)} queries over {PAIR_BUDGET} ms",
    )
    for query in sorted(times, key=times.get, reverse=True)[: max(over, SLOWEST)]:
        print(f"{times[query]:8.0f} ms  {query}", flush=True)


def time_pairs(stack):
    """Each query once. `GET /calls` searches as the page does, so it gets each pair's slowest."""
    pairs = stack.plan["pairs"]
    with closing(Visitor(stack, "auditor")) as visitor:

        def time_route(path, queries):
            visitor.timed(f"{path}?{queries[0]}")
            parts = {query: list(visitor.timed_parts(path, query)) for query in queries}
            report_pairs(f"{path}, {len(pairs)} pairs", {q: one[0] for q, one in parts.items()})
            whole = {query: sum(times) for query, times in parts.items()}
            if unfinished := sum(len(times) > 1 for times in parts.values()):
                report_pairs(f"{path}, complete ({unfinished} went on)", whole)
            return whole

        every = [query for queries in pairs.values() for query in queries]
        times = time_route("/history", every)
        time_route("/api/v1/calls", [max(queries, key=times.get) for queries in pairs.values()])
        time_route("/api/v1/audit", every)


def time_export(stack):
    server, lines = stack.server, 0
    before = peak = server.memory_info().rss
    began = time.perf_counter()
    with closing(Visitor(stack, "auditor")) as visitor:
        reply = visitor.open("/history/export", "file=calls.jsonl")
        while chunk := reply.read(2**20):
            lines, peak = lines + chunk.count(b"\n"), max(peak, server.memory_info().rss)
    rate = lines / (time.perf_counter() - began)
    report("export", f"{lines:,} calls, {rate:,.0f} a second, +{(peak - before) / 2**20:.0f} MiB")


def time_submitting(full, empty):
    """In turns, so that both meet the same weather. Each call is cancelled again, untimed."""
    times = {full: [], empty: []}
    for turn in range(TURNS + 1):
        for stack, taken in times.items():
            with closing(Visitor(stack, "agent")) as agent:
                for _ in range(SUBMISSIONS):
                    arguments = {"order_id": f"NEW-{secrets.token_hex(4)}", "amount": 120}
                    body = json.dumps({"tool": "refund_order", "arguments": arguments})
                    milliseconds, call = agent.timed("/api/v1/calls", body)
                    taken += [milliseconds] if turn else []
                    agent.timed(f"/api/v1/calls/{json.loads(call)['id']}/cancel", "{}")
    for name, average in {"median": statistics.median, "mean": statistics.mean}.items():
        now, at_first = map(average, times.values())
        report(
            f"submit, {name}", f"{now:.2f} ms, empty {at_first:.2f} ms: {now / at_first - 1:+.0%}"
        )


def time_verifying(stack):
    """The whole command, start-up included."""
    began, peak = time.perf_counter(), 0
    command = [*stack.command, "audit", "verify"]
    with psutil.Popen(command, env=stack.env, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0, process.stdout.read()
    events = stack.plan["events"]
    rate = events / (time.perf_counter() - began)
    report("verify", f"{events:,} events, {rate:,.0f} a second, {peak / 2**20:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--copies", type=int, default=1, help="of a shorter history, to save time")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the history")
    parser.add_argument("--repeats", type=int, default=40, help="of each page: %(default)s")
    parts = ["pages", "pairs", "submit", "export", "verify"]
    parser.add_argument("--only", choices=parts, nargs="*", default=parts)
    options = parser.parse_args()
    report("machine", f"{os.cpu_count()} cores, Python {platform.python_version()}")
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        scratch.chmod(0o755)  # PostgreSQL may run as another user.
        name = f"{options.database}-{options.calls}-{options.copies}"
        folder = (options.keep or scratch).resolve() / name
        services = {}
        if options.database == "postgresql":
            postgres = KeptPostgres(folder / "postgresql")
            services["postgres"] = cleanup.enter_context(closing(postgres))
            services["redis"] = cleanup.enter_context(closing(Redis()))
        stack = installation(folder, options.calls, services, cleanup, options.copies)
        if "verify" in options.only and options.copies == 1:
            time_verifying(stack)
        stack.start()
        if "pages" in options.only:
            time_pages(stack, options.repeats)
        if "pairs" in options.only:
            time_pairs(stack)
        if "export" in options.only:
            time_export(stack)
        if "submit" in options.only:
            empty = installation(scratch / "empty", 1, services, cleanup)
            empty.start()
            time_submitting(stack, empty)
        stack.stop()


if __name__ == "__main__":
    main()
