"""A start that cannot work stops at once, with the cause and the remedy."""

import os
import signal
import socket
import subprocess
from contextlib import closing

import pytest

from tests.rig.fixtures import LEDGER_TOOLS
from tests.rig.forked_commands import NOT_FORKED
from tests.rig.stack import Stack
from tests.rig.waiting import until


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with closing(Stack(tmp_path_factory.mktemp("stack"), LEDGER_TOOLS)) as stack:
        stack.install_copy()
        yield stack


@pytest.fixture
def production(tmp_path, postgres, redis_server):
    return Stack(tmp_path, LEDGER_TOOLS, postgres=postgres, redis=redis_server)


def complaint(stack, *arguments):
    done = stack.cli(*arguments, check=False)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_broken_tools_file_stops_server_and_worker_with_its_line(production):
    broken = production.folder / "broken.py"
    broken.write_text("import os\n\nos.environ['NO_SUCH_KEY']\n")
    production.install_copy()

    for command in (["serve", "--port", 0], ["worker"]):
        said = complaint(production, *command, "--tools", broken)
        assert f"{broken}, line 3: KeyError: 'NO_SUCH_KEY'" in said


def test_a_syntax_error_stops_an_embedded_server_with_its_line(embedded):
    broken = embedded.folder / "broken.py"
    broken.write_text("\ndef (\n")

    said = complaint(embedded, "serve", "--port", 0, "--tools", broken)

    assert f"{broken}, line 2: SyntaxError" in said


def test_a_tools_file_that_fails_only_in_the_pool_stops_the_start_too(embedded):
    broken = embedded.folder / "forked.py"
    broken.write_text(
        "import os\nfrom toolhub.builtin import wikipedia\n"
        "if os.getsid(0) == os.getppid() and os.getpid() == os.getpgid(0):\n    1 / 0\n"
    )

    said = complaint(embedded, "serve", "--port", 0, "--tools", broken)

    assert f"{broken}, line 4: ZeroDivisionError" in said


@pytest.mark.parametrize("death", ["os._exit(3)", "os.kill(os.getppid(), 9)"])
def test_a_tools_file_that_kills_a_process_only_in_the_pool_stops_the_start(embedded, death):
    deadly = embedded.folder / "deadly.py"
    deadly.write_text(
        "import os\nfrom toolhub.builtin import wikipedia\n"
        "if os.getsid(0) == os.getppid() and os.getpid() == os.getpgid(0):\n"
        f"    {death}\n    os._exit(3)\n"
    )

    said = complaint(embedded, "serve", "--port", 0, "--tools", deadly)

    assert f"A worker's process died while loading {LEDGER_TOOLS}, {deadly}." in said


def test_an_embedded_server_loads_no_library_it_has_no_use_for_and_stops_quietly(tmp_path):
    probe = tmp_path / "probe.py"
    probe.write_text(
        "import sys, toolhub\n"
        "HEAVY = {'approvals.slack', 'psycopg', 'redis', 'requests', 'slack_sdk', 'typer'}\n"
        "HEAVY |= {'jinja2', 'nh3'}\n"
        "def loaded(): return ' '.join(HEAVY & set(sys.modules))\n"
        "@toolhub.define_tool(read_only=True, description='Look.')\n"
        "def pool(): return f'[{loaded()}]'\n"
        "import atexit; atexit.register(lambda: print(f'The server held [{loaded()}]'))\n"
    )
    stack = Stack(tmp_path, probe)
    stack.env |= NOT_FORKED  # A fork would begin with those libraries.
    with stack:
        assert stack.submit("pool", wait=60)["result"] == "[]"
        stack.stop(signal.SIGINT)

    assert stack.log.splitlines()[1:] == ["The server held []"]


def test_postgresql_must_be_migrated_and_given_its_own_secret_key(production):
    assert "toolhub migrate" in complaint(production, "serve", "--port", 0)
    production.install_copy()

    production.env["TOOLHUB_SECRET_KEY"] = "another key " * 5
    assert "not the one that this database was made with" in complaint(production, "worker")
    del production.env["TOOLHUB_SECRET_KEY"]
    assert "set TOOLHUB_SECRET_KEY" in complaint(production, "worker")


def test_a_port_in_use_is_named(embedded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        assert f"Cannot listen on 127.0.0.1:{port}" in complaint(embedded, "serve", "--port", port)


def test_a_worker_without_redis_points_to_serve(embedded):
    assert "toolhub serve" in complaint(embedded, "worker")


def test_an_env_file_reaches_the_tools_and_yields_to_the_environment(embedded):
    (embedded.folder / "greeting.py").write_text(
        "import os, toolhub\n"
        "@toolhub.define_tool(read_only=True, description='Greet.')\n"
        "def greet(): return os.environ['GREETING']\n"
    )
    (embedded.folder / "env").write_text("GREETING='a $b'\nTOOLHUB_HOME=/dev/null/nowhere\n")

    arguments = ["--port", embedded.port, "--env-file", "env", "--tools", "greeting.py"]
    embedded.server = embedded.spawn("serve", *arguments)
    until(embedded.is_ready)

    assert embedded.submit("greet", wait=60)["result"] == "a $b"
    assert "Another `toolhub serve`" in complaint(embedded, "serve", "--port", 0)
    embedded.stop()


@pytest.mark.parametrize("command", ["--version", "user list", "audit export --format csv"])
def test_a_command_ends_quietly_when_its_reader_has_gone(embedded, command):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as output:
        streams = {"stdout": output, "stderr": subprocess.PIPE}
        done = subprocess.run([*embedded.command, *command.split()], env=embedded.env, **streams)

    assert (done.returncode, done.stderr) == (1, b"")
