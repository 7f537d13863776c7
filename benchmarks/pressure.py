"""Toolhub under pressure: thousands of waiting agents, one agent's flood, and a long run."""

import argparse
import asyncio
import resource
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack, closing
from pathlib import Path

import uvloop

from benchmarks import load
from benchmarks.cycle import start_toolhub
from benchmarks.load import Client, drive, milliseconds
from benchmarks.memory import mebibytes
from tests.rig.services import Postgres, Redis

WAITERS_AN_AGENT = 500


def report(name, figure):
    print(f"  {name:<44}{figure}", flush=True)


def add_agent(stack, name):
    stack.keys[name] = stack.cli("agent", "add", name, "--allow", "*").stdout.strip()
    return name


async def median(stack, cycle, count):
    return milliseconds((await drive(stack, cycle, 1, count))[0], 50)


def database_connections(stack):
    sockets = stack.server.net_connections("tcp")
    return sum(bool(one.raddr) and one.raddr.port == stack.postgres.port for one in sockets)


async def waiting(stack, count):
    agents = [add_agent(stack, f"waiter-{n}") for n in range(-(-count // WAITERS_AN_AGENT))]
    alone = await median(stack, Client.reviewed_cycle, 200)
    async with Client(stack) as client:
        whose = [agents[number % len(agents)] for number in range(count)]
        calls = [(who, await client.submit("change", who=who)) for who in whose]
    before = mebibytes([stack.server.pid])
    async with AsyncExitStack() as connections:
        for who, call in calls:
            waiter = await connections.enter_async_context(Client(stack))
            waiter.send(who, f"/calls/{call['id']}?wait=60")
        for who in agents:  # An agent's requests are served in order.
            async with Client(stack) as client:
                await client.ask(who, "/tools")
        each = (mebibytes([stack.server.pid]) - before) * 1024 / count
        crowded = await median(stack, Client.reviewed_cycle, 200)
        held = database_connections(stack) if stack.postgres else None
        sockets = len(stack.server.net_connections("tcp"))
    assert sockets >= count, f"Only {sockets} were still connected."
    report(f"p50 alone, and beside {count:,} waiters", f"{alone:.1f} ms, {crowded:.1f} ms")
    report("memory a waiter", f"{each:.0f} KiB")
    if held:
        report("the server's database connections", held)


async def flood(stack, count):
    """One agent has a backlog of allowed calls, and goes on sending from 64 connections."""
    flooder = add_agent(stack, "flooder")

    async def send(client):
        await client.submit("look", who=flooder)

    async def read_the_queue(client):
        began = time.perf_counter()
        await client.ask("reviewer", "/calls?status=pending&limit=10")
        return time.perf_counter() - began

    stack.cli("pause")
    await drive(stack, send, 16, count)
    sending = asyncio.ensure_future(drive(stack, send, 64, 10**9))
    await asyncio.to_thread(stack.cli, "resume")
    await asyncio.sleep(3)
    quick, _ = await drive(stack, Client.allowed_cycle, 1, 20)
    reads, _ = await drive(stack, read_the_queue, 1, 20)
    sending.cancel()
    async with Client(stack) as client:
        oldest = await client.ask(flooder, "/calls?status=queued&limit=200")
    assert oldest["next"], "The backlog ran out, so nothing was measured."
    for name, times in ("another agent's call", quick), ("a reviewer's request", reads):
        figures = f"p50 {milliseconds(times, 50):.0f} ms, worst {max(times) * 1000:.0f} ms"
        report(f"in a flood, {name}", figures)


async def long_run(stack, count):
    for done in range(count // 5, count + 1, count // 5):
        await drive(stack, Client.allowed_cycle, 16, count // 5)
        memory = mebibytes(process.pid for process in stack.processes())
        report(f"memory after {done:,} calls", f"{memory:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiters", type=int, default=2000, help="default: %(default)s")
    parser.add_argument("--backlog", type=int, default=3000, help="default: %(default)s")
    parser.add_argument("--calls", type=int, default=0, help="for the long run; default: none")
    parser.add_argument("--mode", choices=["embedded", "production"], help="default: both")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    trials = (long_run, options.calls), (waiting, options.waiters), (flood, options.backlog)
    for mode in [options.mode] if options.mode else ["embedded", "production"]:
        print(mode, flush=True)
        with ExitStack() as running:
            folder, services = Path(running.enter_context(tempfile.TemporaryDirectory())), {}
            if mode == "production":
                services["postgres"] = running.enter_context(closing(Postgres(durable=True)))
                services["redis"] = running.enter_context(closing(Redis()))
            stack = start_toolhub(running, folder / mode, **services)
            load.run(stack, Client.reviewed_cycle, 16, 100)  # To warm up.
            for trial, count in trials:
                if count:
                    uvloop.run(trial(stack, count))


if __name__ == "__main__":
    main()
