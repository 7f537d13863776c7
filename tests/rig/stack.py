"""One installation of Toolhub, run as its users run it: through the command and over HTTP."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.rig import forked_commands
from tests.rig.originals import original
from tests.rig.services import free_port
from tests.rig.waiting import until

ROOT = Path(__file__).resolve().parents[2]
PASSWORD = "a password for tests"

_ACCOUNTS = """
import functools, json
from django.contrib.auth import base_user
from agents.identity import agent_actions, person_actions
from toolhub.audit.actors import operator
from toolhub.calls.deployment.installation import prepare_database
prepare_database()
base_user.make_password = functools.cache(base_user.make_password)  # All have the same password.
keys = {name: agent_actions.add_agent(name, ["*"], actor=operator())[1] for name in %r}
for name, (roles, groups) in %r.items():
    person = person_actions.add_person(name, %r, roles=roles, groups=groups, actor=operator())
    keys[name] = person_actions.issue_token(person, actor=operator())
print(json.dumps(keys))
"""
PEOPLE = {"reviewer": (["reviewer"], []), "admin": (["admin"], [])}

# Without bytecode caches each of the many processes would compile every module again.
_NOT_INHERITED = ("TOOLHUB_", "DJANGO_", "OTEL_", "PYTHONDONTWRITEBYTECODE")
_SECRET_KEY = "a-secret-key-for-tests-" * 3


class Stack:
    """Embedded, or in production mode when given a `postgres` and a `redis`.

    It has the agent `agent`, and `people`, whose password is `PASSWORD`. Tools find the folder
    for their side effects in the variable `SCRATCH`.
    """

    def __init__(self, folder, tools, *, postgres=None, redis=None, people=PEOPLE, **settings):
        self.folder, self.postgres, self.redis = Path(folder), postgres, redis
        self.command = list(forked_commands.COMMAND)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.server, self.workers = None, []
        self._people, self._started, self._clients, self.keys = people, [], {}, {}
        self._seen = set()
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)},
            "SCRATCH": str(folder),
            "TOOLHUB_HOME": str(self.folder / "home"),
            "TOOLHUB_TOOLS": str(tools),
            **{f"TOOLHUB_{name}": str(value) for name, value in settings.items()},
        }
        if postgres:
            self.env["TOOLHUB_DATABASE_URL"] = postgres.new_database()
            self.env["TOOLHUB_SECRET_KEY"] = _SECRET_KEY
            self.env["TOOLHUB_REDIS_URL"] = redis.url

    def __enter__(self):
        try:
            self.install_copy()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def install(self):
        if self.postgres:
            self.cli("migrate")
        self._add_accounts()

    def _add_accounts(self):
        script = _ACCOUNTS % (["agent"], self._people, PASSWORD)
        self.keys = json.loads(self.cli("shell", "--no-imports", "-c", script).stdout)

    def install_copy(self):
        """Migrating and hashing passwords are slow, so like installations copy the first."""
        kind = bool(self.postgres), self.command, self.env.get("TOOLHUB_SECRET_KEY")
        with original(*kind, self._people) as with_accounts:
            if self._copy(with_accounts):
                return
            with original(*kind) as migrated:
                if not self._copy(migrated):
                    self.cli("migrate")
                    self._save(migrated)
            self._add_accounts()
            self._save(with_accounts)

    def _save(self, folder):
        if self.postgres:
            self.postgres.dump(self.env["TOOLHUB_DATABASE_URL"], folder / "dump")
        else:
            shutil.copytree(self.env["TOOLHUB_HOME"], folder / "home", dirs_exist_ok=True)
        (folder / "keys").write_text(json.dumps(self.keys))

    def _copy(self, folder):
        """Become a copy of the installation that is saved there. Return whether there is one."""
        if not (folder / "keys").exists():
            return False
        self.keys = json.loads((folder / "keys").read_text())
        if self.postgres:
            self.postgres.load(self.env["TOOLHUB_DATABASE_URL"], folder / "dump")
            self.sql("UPDATE calls_installation SET name = gen_random_uuid()")
        else:
            shutil.copytree(folder / "home", self.env["TOOLHUB_HOME"], dirs_exist_ok=True)
        return True

    def sql(self, statement):
        """Run a statement on this installation's PostgreSQL, and give any rows."""
        with psycopg.connect(self.env["TOOLHUB_DATABASE_URL"]) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def cli(self, *arguments, check=True, input=None, timeout=120):
        command = [*self.command, *map(str, arguments)]
        done = forked_commands.run(
            command, env=self.env, cwd=self.folder, input=input, timeout=timeout
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def spawn(self, *arguments):
        with Path(os.devnull).open() as nothing, (self.folder / "log").open("a") as log:
            command, streams = [*self.command, *map(str, arguments)], [nothing, log, log]
            process = forked_commands.start(command, env=self.env, cwd=self.folder, streams=streams)
        self._started.append(process)
        return process

    def start(self):
        self.server = self.spawn("serve", "--port", self.port)
        self.workers = [self.spawn("worker")] if self.redis else []
        until(self.is_ready, 60)

    def is_ready(self):
        assert self.server.poll() is None, self.log
        try:
            return self.api("agent").get(f"{self.url}/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def processes(self):
        """Everything that is running now: servers, workers, pools and what tools started."""
        alive = [process for process in self._started if process.poll() is None]
        # Remembered, so that a process is still found after its parent has gone.
        self._seen.update(alive, *(one.children(recursive=True) for one in alive))
        self._seen = set(filter(is_running, self._seen))
        return list(self._seen)

    @property
    def supervisor(self):
        """The process that runs the pool: the server when embedded, else the worker."""
        return self.workers[0] if self.redis else self.server

    def stop(self, how=signal.SIGTERM):
        alive = [process for process in self._started if process.poll() is None]
        for process in alive:
            process.send_signal(how)
        for process in alive:
            process.wait(60)

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            process.wait()

    def close(self):
        self.kill()
        for client in self._clients.values():
            client.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def api(self, name):
        """An HTTP client for /api/v1, as the agent or person of that name."""
        if name not in self._clients:
            client = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {self.keys[name]}"},
                timeout=70,
                trust_env=False,
                verify=False,  # There is no TLS here, and loading certificates is slow.
            )
            self._clients.setdefault(name, client)  # Another thread may have made one meanwhile.
        return self._clients[name]

    def submit(self, tool, arguments=None, *, wait=0, **body):
        body = {"tool": tool, "arguments": arguments, **body}
        return _ok(self.api("agent").post("/calls", params={"wait": wait}, json=body))

    def decide(self, call, decision="approve", *, by="reviewer", wait=0, **body):
        body = {"decision": decision, "digest": call["digest"], **body}
        path = f"/calls/{call['id']}/decisions"
        return _ok(self.api(by).post(path, params={"wait": wait}, json=body))

    def get(self, call, *, wait=0):
        return _ok(self.api("admin").get(f"/calls/{call['id']}", params={"wait": wait}))

    def cancel(self, call, *, wait=0):
        return _ok(self.api("agent").post(f"/calls/{call['id']}/cancel", params={"wait": wait}))

    def finished(self, call):
        return self.get(call, wait=60)

    def reached(self, call, status):
        return until(lambda: (now := self.get(call))["status"] == status and now)

    def ledger(self, label):
        """How many times a test tool has noted this label in the ledger."""
        path = self.folder / "ledger"
        return path.read_text().splitlines().count(label) if path.exists() else 0

    def noted(self, label):
        return until(lambda: self.ledger(label))

    def release(self, label):
        """Let a test tool that is held at this label go on."""
        (self.folder / f"{label}.released").touch()


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _ok(response):
    assert response.is_success, response.text
    return response.json()
