"""A worker's link to a real server, over each transport."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import closing

import psutil
import pytest

from tests.rig.services import free_port
from tests.rig.stack import is_running
from tests.rig.waiting import until
from tests.sources.mcp.mcp_server import PIXEL, TEXT, TOKEN, own_tools
from tests.sources.mcp.servers import Upstream, file_of
from toolhub.sources import listing
from toolhub.sources.mcp.client import connection, reconnecting, stdio
from toolhub.sources.mcp.client.probe import probe
from toolhub.sources.mcp.config import files
from toolhub.sources.mcp.server import Server
from toolhub.tools.errors import InvalidResult, NotSent, OutcomeUnknown, ToolError
from toolhub.tools.masking import MASK

ACCEPTED = listing.normalised(own_tools())


class Linked:
    """A link on a loop of its own, as in a worker."""

    def __init__(self, upstream):
        self.upstream, self.progress = upstream, []
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()
        self.link = self.on_loop(reconnecting.ReconnectingClient, upstream.server())

    def on_loop(self, job, *arguments):
        async def run():
            return job(*arguments)

        return asyncio.run_coroutine_threadsafe(run(), self.loop).result()

    def start(self, tool, text="", described=None):
        accepted = listing.identity(described or ACCEPTED[tool])
        call = self.link.call(tool, accepted, {"text": text}, self.progress.append, {})
        return asyncio.run_coroutine_threadsafe(call, self.loop)

    def call(self, tool, text=""):
        return self.start(tool, text).result(60)

    def who(self):
        return self.call("who")["structuredContent"]

    def news(self):
        return self.on_loop(self.link.take_observation)

    def close(self):
        asyncio.run_coroutine_threadsafe(self.link.close(), self.loop).result(30)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


@pytest.fixture(scope="module", params=["stdio", "http", "sse"])
def linked(request, tmp_path_factory):
    with Upstream(tmp_path_factory.mktemp("upstream"), request.param) as upstream:
        linked = Linked(upstream)
        yield linked
        linked.close()


def test_every_kind_of_result_passes_through(linked):
    assert linked.call("echo", "naïve\n") == {"content": [{"type": "text", "text": "naïve\n"}]}
    image = {"type": "image", "data": PIXEL, "mimeType": "image/gif"}
    assert linked.call("picture") == {"content": [image]}
    assert linked.call("count", "abc")["structuredContent"] == {"count": 3}
    assert len(linked.call("large")["content"][0]["text"]) == 2_000_000
    assert linked.news().tools == ACCEPTED


def test_a_credential_is_masked_in_a_result(linked):
    assert linked.call("echo", f"It is {TOKEN}.")["content"][0]["text"] == f"It is {MASK}."


def test_an_ordinary_setting_is_masked_in_errors_and_left_in_results():
    server = Server(
        name="up",
        transport="stdio",
        command=["serve", "--quiet", "--api-key", "first-secret", "--token=second-secret"],
        env={"NODE_ENV": "production", "GH_PAT": "third-secret", "DB": "pg://me:last-secret@db"},
    )
    text = "production first-secret second-secret third-secret last-secret"

    assert server.result_scrubber()(text).split() == ["production", *[MASK] * 4]
    assert server.scrubber()(text).split() == [MASK] * 5


def test_a_json_reply_over_the_limit_is_not_read_and_costs_only_its_call(tmp_path, monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 1_000_000)
    with Upstream(tmp_path, "json") as upstream, closing(Linked(upstream)) as linked:
        with pytest.raises(OutcomeUnknown, match="sent a message of more than"):
            linked.call("large")
        assert linked.call("echo") and upstream.ledger("large") == 1


def test_a_servers_own_errors_are_failures(linked):
    for tool, message in [("fail", "is expired"), ("refuse", "Not today")]:
        with pytest.raises(ToolError, match=message) as raised:
            linked.call(tool)
        assert type(raised.value) is ToolError
    with pytest.raises(ToolError, match='"code":"expired"'):
        linked.call("fail", "without words")
    with pytest.raises(InvalidResult):
        linked.call("count")


def test_calls_share_a_connection_and_can_be_cancelled(linked):
    opened = linked.who()["pid"], linked.link._connection
    first, second = linked.start("hold", "first"), linked.start("hold", "second")
    until(lambda: len(linked.progress) == 2)
    assert linked.progress[0] == {"message": "Half way.", "progress": 1, "total": 2}
    first.cancel()
    until(lambda: linked.upstream.ledger("cancelled first"))
    linked.upstream.release("second")
    assert second.result(30)["content"][0]["text"] == "second"
    assert (linked.who()["pid"], linked.link._connection) == opened


def test_a_tool_that_changed_unannounced_is_not_called(linked):
    linked.upstream.lists({"name": "echo", "description": "Other.", "inputSchema": TEXT})
    with pytest.raises(NotSent, match="held until an admin accepts"):
        linked.call("echo", "drifted")
    assert linked.news().tools["echo"]["description"] == "Other."
    assert linked.call("picture") and not linked.upstream.ledger("echo drifted")
    linked.upstream.lists()
    assert linked.call("echo")


def test_an_announced_tool_is_noticed_without_a_call(linked):
    holding = linked.start("hold", "announced")
    until(lambda: linked.upstream.ledger("hold announced"))
    linked.upstream.lists({"name": "new", "inputSchema": TEXT})
    linked.call("announce")
    until(lambda: "new" in (linked.news().tools or {}))
    linked.upstream.release("announced")
    linked.upstream.lists()
    assert holding.result(30)


@pytest.mark.parametrize(("status", "error"), [(502, OutcomeUnknown), (429, NotSent)])
def test_a_proxys_error_leaves_a_call_in_doubt_and_a_refusal_does_not(linked, status, error):
    if linked.upstream.transport == "stdio":
        pytest.skip("It has no HTTP status.")
    (path := linked.upstream.folder / "status").write_text(str(status))
    with pytest.raises(error, match=f"HTTP {status}"):
        linked.call("echo")
    path.unlink()
    assert linked.call("echo")


def test_a_call_lost_on_the_way_is_unknown_and_the_server_comes_back(linked):
    with pytest.raises(OutcomeUnknown, match="was sent to the source up"):
        linked.call("die")
    if linked.upstream.transport != "stdio":
        with pytest.raises(NotSent, match="up is unavailable: no connection could be made"):
            linked.call("echo", "while down")
        linked.upstream.start()
    assert linked.call("echo")
    assert (linked.upstream.ledger("die"), linked.upstream.ledger("echo while down")) == (1, 0)


def test_a_hung_server_is_sent_nothing_and_comes_back(linked, monkeypatch):
    server = psutil.Process(linked.who()["pid"])
    with monkeypatch.context() as quicker:
        quicker.setattr(reconnecting, "LONGEST_CHECK", 0.2)
        quicker.setattr(reconnecting, "LONGEST_WAIT", 0.4)
        quicker.setattr(stdio, "GRACE_SECONDS", 0.2)
        server.suspend()
        with pytest.raises(NotSent, match="did not answer"):
            linked.call("echo", "while hung")
    if linked.upstream.transport == "stdio":
        until(lambda: not is_running(server))
    else:
        server.resume()
    until(lambda: not linked.start("echo").exception(60))
    assert not linked.upstream.ledger("echo while hung")


def test_calls_do_not_pile_up_behind_one_that_is_stuck(linked, monkeypatch):
    server = psutil.Process(linked.who()["pid"])
    stuck = linked.start("hold", "stuck")
    until(lambda: linked.upstream.ledger("hold stuck"))
    with monkeypatch.context() as quicker:
        quicker.setattr(reconnecting, "LONGEST_CHECK", 0.1)
        quicker.setattr(reconnecting, "LONGEST_WAIT", 0.3)
        server.suspend()
        with pytest.raises(NotSent, match="did not answer"):
            linked.call("echo", "behind")
    server.resume()
    linked.upstream.release("stuck")
    assert stuck.result(30) and not linked.upstream.ledger("echo behind")
    until(lambda: not linked.start("echo").exception(60))


def test_a_server_of_only_the_newest_revision_is_used(linked):
    if linked.upstream.transport != "http":
        pytest.skip("One transport shows it.")
    (flag := linked.upstream.folder / "newest-only").touch()
    with closing(Linked(linked.upstream)) as newest:
        assert newest.call("count", "ab")["structuredContent"] == {"count": 2}
        with pytest.raises(ToolError, match=r"open a link.*https://example.com/connect"):
            newest.call("echo", "sign in")
        assert newest.link._connection.session.protocol_version >= "2026"
    flag.unlink()


def test_a_server_gets_only_the_credentials_that_it_was_given(linked):
    if linked.upstream.transport == "stdio":
        given = set(linked.who()["env"]) - {"LC_CTYPE"}  # Python sets that one itself.
        assert given == {"TOKEN"} | ({"PATH", "HOME"} & set(os.environ))
    else:
        [seen] = probe([linked.upstream.server(headers={})])
        assert seen.error.startswith("it answered HTTP 401 Unauthorized; it needs a valid token")
        wrong = [{"Authorization": "Bearer wrong"}, {"X-Api-Key": "wrong"}]
        refused = probe([linked.upstream.server(headers=one) for one in wrong])
        assert "press Connect" in seen.error
        assert [one.error.endswith('token in "headers"') for one in refused] == [True, True]


def test_a_server_that_cannot_be_used_gives_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "SHORTEST_START", 0.5)
    crash = "import os, sys; sys.exit('No good: ' + os.environ['TOKEN'])"
    path = file_of(
        tmp_path,
        missing={"command": "no-such-program"},
        crashes={"command": sys.executable, "args": ["-c", crash], "env": {"TOKEN": TOKEN}},
        killed={"command": "sh", "args": ["-c", f"sleep 600 & kill -{signal.SIGKILL} $$"]},
        silent={"command": "sleep 600", "timeout": 0.5},
        absent={"url": f"http://127.0.0.1:{free_port()}/mcp?key={TOKEN}"},
    )
    before = set(psutil.Process().children(recursive=True))
    seen = probe(files.read(path)[0])
    assert [one.error for one in seen] == [
        "its command, no-such-program, cannot be run: it was not found",
        "its process exited with status 1",
        "its process was ended by signal 9",
        "it did not answer within 0.5 s",
        "no connection could be made (Connection refused)",
    ]
    assert seen[1].lines == ["No good: **********"]
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"args": ["-c", "pwd >&2"], "cwd": "."}, "is not on this machine"),
        ({"args": ["-c", "pwd >&2", "."]}, "is not on this machine"),
        ({"args": ["-c", "pwd >&2"]}, "exited with status 0"),
    ],
)
def test_a_server_that_relies_on_its_folder_is_started_in_no_other(tmp_path, entry, cause):
    (folder := tmp_path / "project").mkdir()
    servers, _ = files.read(file_of(folder, one={"command": "sh", **entry}))
    folder.rename(tmp_path / "moved")

    (seen,) = probe(servers)

    assert cause in seen.error, seen.lines
