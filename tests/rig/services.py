"""A PostgreSQL and a Redis of our own, on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
import redis

from tests.rig.waiting import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def need(*names, also_in=()):
    """The path of a program. Without it the test is skipped, or fails in CI."""
    search = os.pathsep.join([*map(str, also_in), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=search):
            return Path(found)
    missing = f"{names[0]} is not installed"
    return pytest.fail(missing) if os.environ.get("CI") == "true" else pytest.skip(missing)


class Postgres:
    def __init__(self, *, durable=False, initdb=()):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = need("initdb", also_in=debian).resolve().parent
        self._durable = durable
        self._folder = Path(tempfile.mkdtemp(prefix="toolhub-postgres-"))
        # PostgreSQL refuses to run as root.
        self._as = {"cwd": self._folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self._as:
            shutil.chown(self._folder, "nobody")
        self.port = free_port()
        options = [
            "-D",
            "data",
            "-U",
            "toolhub",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
            *initdb,
        ]
        subprocess.run(
            [self._programs / "initdb", *options], check=True, capture_output=True, **self._as
        )
        self.start()

    def url(self, database):
        return f"postgresql://toolhub@127.0.0.1:{self.port}/{database}"

    def new_database(self, copy_of="template1"):
        name = f"hub_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of.rpartition('/')[2]}")
        return self.url(name)

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        options += ["-N", "100"] if self._durable else ["-N", "300", "-F"]
        self.process = subprocess.Popen(
            [self._programs / "postgres", *options], stderr=subprocess.DEVNULL, **self._as
        )
        until(self._answers)

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    def __init__(self):
        self._program = need("redis-server", "valkey-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def client(self):
        return redis.Redis.from_url(self.url)

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([self._program, *options], stdout=subprocess.DEVNULL)
        until(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    close = stop

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
