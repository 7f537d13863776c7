"""Servers that bend the protocol, or stand behind a proxy. Each is written by hand, on loopback."""

import json
import threading
from contextlib import closing

import pytest

from tests.conftest import OPERATOR
from tests.rig.waiting import until
from tests.sources.http.service import reply, serving
from tests.sources.mcp.mcp_server import TEXT, own_tools
from tests.sources.mcp.test_reconnecting import Linked
from toolhub.calls.deployment import catalogue
from toolhub.sources import actions, listing
from toolhub.sources.mcp.client import pool_requests
from toolhub.sources.mcp.client.probe import probe
from toolhub.sources.mcp.server import Server
from toolhub.sources.proxy_errors import ProxyError
from toolhub.tools.errors import NotSent, ToolError

LINK = {"mode": "url", "url": "https://example.com/connect", "message": "Sign in."}


class Scripted:
    """Speaks Streamable HTTP, and answers as its attributes say."""

    def __init__(self, service):
        service.answer = lambda request: [self._answer(request)]
        self.url = service.url
        self.pages = {None: {"tools": own_tools()}}
        self.sessions, self.calls = [], []
        self.ended = lambda session, method: None
        self.answer = {"result": {"content": []}}
        self.status = 200
        self.released = threading.Event()

    def server(self, **more):
        return Server(name="up", transport="http", url=self.url, **more)

    def _answer(self, request):
        if request.method != "POST":
            return reply(status=405, Connection="close")
        message = json.loads(request.body)
        method, params = message["method"], message.get("params") or {}

        def answer(body, status=200, **headers):
            whole = {"jsonrpc": "2.0", "id": message.get("id"), **body}
            return reply(whole, status, Connection="close", **headers)

        if method == "initialize":
            self.sessions.append(session := str(len(self.sessions)))
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
            result = {"protocolVersion": "2025-11-25", **about}
            return answer({"result": result}, Mcp_Session_Id=session)
        if status := self.ended(request.headers["Mcp-Session-Id"], method):
            return answer(error(-32000, "No such session."), status)
        if method == "tools/list":
            page = self.pages.get(params.get("cursor"))
            return answer({"result": page} if page else error(-32602, "Invalid cursor."))
        if method != "tools/call":
            return reply(status=202, Connection="close")
        self.calls.append(params["name"])
        if params["name"] == "hold":
            self.released.wait(60)
        return answer(self.answer, self.status)


def error(code, message, **data):
    return {"error": {"code": code, "message": message, "data": data}}


def page(*names, **more):
    return {"tools": [{"name": name, "inputSchema": TEXT} for name in names], **more}


@pytest.fixture
def scripted():
    with serving() as service:
        yield (scripted := Scripted(service))
        scripted.released.set()


@pytest.fixture
def linked(scripted):
    with closing(Linked(scripted)) as linked:
        yield linked


def imported(scripted):
    (seen,) = probe([scripted.server()])
    assert seen.error == ""
    return actions.save(scripted.server(), seen, actor=OPERATOR)


WORKING = {
    "plain": {"inputSchema": TEXT},
    "empty": {"inputSchema": {}},
    "absent": {},
    "null": {"inputSchema": None, "description": None, "outputSchema": None},
    "untyped": {"inputSchema": {"properties": TEXT["properties"]}},
    "go": {"inputSchema": {"type": "object", "properties": None, "required": None}},
    "php": {"inputSchema": {"type": "object", "properties": []}, "annotations": []},
    "trimmings": {"inputSchema": TEXT, "icons": "none", "description": 1, "execution": "now"},
    "any_output": {"inputSchema": TEXT, "outputSchema": {}},
    "list_output": {"inputSchema": TEXT, "outputSchema": {"type": "array"}},
    "broken_output": {"inputSchema": TEXT, "outputSchema": {"type": "object", "minimum": "x"}},
    "may_be_a_task": {"inputSchema": TEXT, "execution": {"taskSupport": "optional"}},
}


def test_odd_tools_work_or_are_named(hub, scripted):
    odd = [
        {"name": "text", "inputSchema": "{}"},
        {"name": "scalar", "inputSchema": {"type": "string"}},
        {"name": "task", "inputSchema": TEXT, "execution": {"taskSupport": "required"}},
        *({"name": "twice", "description": text, "inputSchema": TEXT} for text in "abb"),
        {"inputSchema": TEXT},
        None,
    ]
    working = [{"name": name, **parts} for name, parts in WORKING.items()]
    scripted.pages[None] = {"tools": [*odd, *working]}
    scripted.answer = {"result": {"content": [], "structuredContent": {}}}

    source = imported(scripted)

    assert source.names.keys() == WORKING.keys()
    assert "text" in catalogue.find("up_untyped").definition.input_schema["properties"]
    causes = {"text": "not a JSON object", "scalar": "one object", "task": "MCP task"}
    causes |= {"twice": "different tools", "(unnamed)": "no name"}
    assert source.faults.keys() == causes.keys()
    assert all(cause in source.faults[name] for name, cause in causes.items())
    with closing(Linked(scripted)) as linked:
        for name in WORKING:
            assert linked.start(name, described=source.accepted[name]).result(60)["content"] == []


def test_an_accepted_tool_that_needs_a_task_is_not_held_and_its_call_says_why(hub, scripted):
    imported(scripted)
    scripted.pages[None]["tools"][0]["execution"] = {"taskSupport": "required"}

    assert not imported(scripted).has_drifted
    with closing(Linked(scripted)) as linked, pytest.raises(NotSent, match="as an MCP task"):
        linked.call("echo")
    assert scripted.calls == []


@pytest.mark.parametrize(
    "pages",
    [
        {None: page("a", nextCursor=""), "": page("b")},
        {None: page("a", "b", nextCursor="")},
        {None: page("a", "b", nextCursor=""), "": page("a", "b", nextCursor="")},
        {
            None: page("a", nextCursor="2"),
            "2": page("b", nextCursor=""),
            "": page("a", nextCursor="2"),
        },
        {None: page("a", nextCursor="2"), "2": page("b", nextCursor="2")},
        {None: page(nextCursor="2"), "2": page("a", "b", nextCursor=None)},
    ],
    ids=["a cursor", "refused", "ignored", "begins again", "repeats", "an empty page"],
)
def test_every_page_is_read_whatever_an_empty_or_repeated_cursor_means(scripted, pages):
    scripted.pages = pages

    (seen,) = probe([scripted.server()])

    assert (seen.error, seen.tools) == ("", listing.normalised(page("a", "b")["tools"]))


def test_a_page_that_is_refused_is_not_taken_for_the_end(scripted):
    scripted.pages = {None: page("a", nextCursor="2")}

    assert probe([scripted.server()])[0].error == "it gave the error: Invalid cursor."


def test_a_tool_that_is_only_reordered_is_called(scripted, linked):
    schema = {"type": "object", "required": ["text", "a"]}
    scripted.pages[None] = {"tools": [{"name": "new", "inputSchema": schema}]}

    assert linked.start(
        "new", described={"inputSchema": {**schema, "required": ["a", "text"]}}
    ).result(60)


@pytest.mark.parametrize(
    ("status", "methods"), [(404, "tools/"), (400, "tools/"), (404, "tools/call")]
)
def test_an_expired_session_is_renewed_while_another_call_runs(scripted, linked, status, methods):
    running = linked.start("hold")
    until(lambda: scripted.calls)
    scripted.ended = lambda session, method: session == "0" and methods in method and status

    assert linked.call("echo") == {"content": []}
    scripted.released.set()
    assert running.result(60) == {"content": []}
    assert (scripted.calls, scripted.sessions) == (["hold", "echo"], ["0", "1"])
    until(lambda: len(linked.link._connect_tasks) == 1)
    assert not linked.news().error


def test_a_server_that_ends_every_session_is_given_up_on(scripted, linked):
    scripted.ended = lambda session, method: method == "tools/call" and 404

    with pytest.raises(NotSent, match="refused the call") as raised:
        linked.call("echo")
    assert type(raised.value) is NotSent


def test_a_proxys_error_leaves_a_call_in_doubt_even_as_json_rpc(scripted, linked):
    for status, answer in [
        *((status, error(-32603, "Upstream failed.")) for status in (502, 503, 504, 524)),
        (200, error(-32001, "MCP error -32001: Request timed out")),
        (200, error(-32000, "Connection closed")),
    ]:
        scripted.status, scripted.answer = status, answer
        with pytest.raises(ProxyError, match="was sent to the source up"):
            linked.call("echo")
    scripted.status, scripted.answer = 500, error(-32603, "The disk is full.")
    with pytest.raises(ToolError, match="The disk is full"):
        linked.call("echo")
    assert len(scripted.calls) == 7


@pytest.mark.parametrize(("trusts_hints", "status"), [(False, "unknown"), (True, "failed")])
def test_a_proxys_error_is_a_failure_only_for_a_tool_that_is_safe_to_repeat(
    hub, scripted, monkeypatch, trusts_hints, status
):
    server = scripted.server(trusts_hints=trusts_hints)
    actions.save(server, probe([server])[0], actor=OPERATOR)
    hub.apply([{"name": "reads", "tools": ["up_*"], "effect": "allow"}])
    scripted.status, scripted.answer = 504, error(-32603, "Upstream failed.")

    with closing(Linked(scripted)) as linked:
        monkeypatch.setattr(pool_requests, "ask", lambda request, _: linked.call(request["tool"]))
        assert hub.run(hub.submit("up_notes_read", {})).status == status


def test_a_server_that_wants_what_toolhub_lacks_gets_a_clear_message(scripted, linked):
    for answer, message in [
        (error(-32042, "Required", elicitations=[LINK]), r"open a link.*/connect \(Sign in"),
        (error(-32042, "Required", elicitations=None), "asked for more input"),
        (error(-32021, "Needs tasks"), "needs a client that offers more.*Needs tasks"),
    ]:
        scripted.answer = answer
        with pytest.raises(ToolError, match=message):
            linked.call("echo")
