"""One installation of Toolhub, run as its users run it: through the command and over HTTP."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import psutil

from tests.rig.services import free_port
from tests.rig.waiting import until

ROOT = Path(__file__).resolve().parents[2]
PASSWORD = "a password for tests"

_ACCOUNTS = """
import json
from agents import agent_actions, person_actions
from toolhub.audit.actors import operator
from toolhub.calls.installation import prepare_database
prepare_database()
keys = {name: agent_actions.add_agent(name, ["*"], actor=operator())[1] for name in %r}
for name, (roles, groups) in %r.items():
    person = person_actions.add_person(name, %r, roles=roles, groups=groups, actor=operator())
    keys[name] = person_actions.issue_token(person, actor=operator())
print(json.dumps(keys))
"""
PEOPLE = {"reviewer": (["reviewer"], []), "admin": (["admin"], [])}


class Stack:
    """Embedded, or in production mode when given a `postgres` and a `redis`.

    It has the agent `agent`, and `people`, whose password is `PASSWORD`. Tools find the folder
    for their side effects in the variable `SCRATCH`.
    """

    def __init__(self, folder, tools, *, postgres=None, redis=None, people=PEOPLE, **settings):
        self.folder, self.postgres, self.redis = Path(folder), postgres, redis
        self.command = [sys.executable, str(ROOT / "manage.py")]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.server, self.workers = None, []
        self._people, self._started, self._clients, self.keys = people, [], {}, {}
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TOOLHUB_", "DJANGO_"))},
            "SCRATCH": str(folder),
            "TOOLHUB_HOME": str(self.folder / "home"),
            "TOOLHUB_TOOLS": str(tools),
            **{f"TOOLHUB_{name}": str(value) for name, value in settings.items()},
        }
        if postgres:
            self.env["TOOLHUB_DATABASE_URL"] = postgres.new_database()
            self.env["TOOLHUB_SECRET_KEY"] = uuid.uuid4().hex * 2
            self.env["TOOLHUB_REDIS_URL"] = redis.url

    def __enter__(self):
        try:
            self.install()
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
        script = _ACCOUNTS % (["agent"], self._people, PASSWORD)
        self.keys = json.loads(self.cli("shell", "--no-imports", "-c", script).stdout)

    def cli(self, *arguments, check=True, input=None):
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.env,
            cwd=self.folder,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def spawn(self, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [*self.command, *map(str, arguments)]
            process = psutil.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)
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
        return [*alive, *(child for one in alive for child in one.children(recursive=True))]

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
            self._clients[name] = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {self.keys[name]}"},
                timeout=70,
                trust_env=False,
                verify=False,  # There is no TLS here, and loading certificates is slow.
            )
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

    def finished(self, call):
        return self.get(call, wait=60)

    def reached(self, call, status):
        return until(lambda: (now := self.get(call))["status"] == status and now)

    def ledger(self, label):
        """How many times a test tool has noted this label in the ledger."""
        path = self.folder / "ledger"
        return path.read_text().splitlines().count(label) if path.exists() else 0


def _ok(response):
    assert response.is_success, response.text
    return response.json()
