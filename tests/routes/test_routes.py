"""Each route as nobody, an agent, another agent, each role, and a reviewer of another team."""

import json
import re
from collections import defaultdict
from ipaddress import ip_network

import pytest
from django.db import connection, transaction
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from agents.identity import agent_actions, keys
from agents.mcp import admission
from approvals.figures import summing
from tests.builtin.loopback import serving
from tests.conftest import OPERATOR
from tests.routes import world
from tests.routes.table import AGENTS, CALLERS, DOORS, PEOPLE, ROWS, Row, route_of
from toolhub.calls.deployment import workers

METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}


class Visitor:
    """Sends a key where keys are read, and comes signed in elsewhere, if it is a person."""

    def __init__(self, caller, names, *, is_person, **options):
        self.names = names
        self.headers = {"Authorization": f"Bearer {keys.issue(caller)[0]}"} if caller else {}
        self.with_key = Client(headers=self.headers, **options)
        self.in_browser = Client(**options) if is_person else self.with_key
        if is_person:
            self.in_browser.force_login(caller)

    def ask(self, row, *, crossed=False):
        """Gives the status and whether anything was written, which is then undone."""
        reply, wrote = self.send(row, crossed=crossed)
        return "sign in" if "/login" in reply.get("Location", "") else reply.status_code, wrote

    def send(self, row, *, crossed=False):
        client = self.with_key if takes_a_key(row) != crossed else self.in_browser
        path, body = self._filled(row.path), self._filled(json.dumps(row.body or {}))
        with transaction.atomic(), CaptureQueriesContext(connection) as queries:
            if row.method == "POST" and not takes_a_key(row):
                reply = client.post(path, json.loads(body))
            else:
                reply = client.generic(row.method, path, body, "application/json")
            if reply.streaming:
                list(reply.streaming_content)
            transaction.set_rollback(True)
        return reply, any(re.match("INSERT|UPDATE|DELETE", query["sql"]) for query in queries)

    def _filled(self, text):
        return re.sub(r"\{(\w+)\}", lambda found: str(self.names[found[1]]), text)


def takes_a_key(row):
    return row.path.startswith(("/api/v1/", "/metrics"))


def refusal_of(row, name):
    if not takes_a_key(row):
        return 403 if name in PEOPLE and row.path != "/admin/" else "sign in"
    if name == "nobody":
        return 401
    # To another agent, a call is as absent as one that never was.
    return 404 if name == "other agent" and "agent" in row.allowed else 403


@pytest.fixture
def visitor(hub, settings):
    settings.ALLOWED_NETWORKS = [ip_network("127.0.0.1")]
    callers = {
        "nobody": None,
        "agent": hub.agent,
        "other agent": hub.add_agent("other"),
        "reviewer": hub.reviewer,
        "auditor": hub.add_person("auditor", "auditor"),
        "admin": hub.add_person("admin", "admin"),
    }
    with serving(lambda request: (200, b"", {})) as service:
        names = world.build(hub, service.url)
        yield lambda name, **more: Visitor(callers[name], names, is_person=name in PEOPLE, **more)


@pytest.mark.parametrize("name", CALLERS)
def test_a_route_answers_those_in_its_row_and_refuses_the_rest_without_a_write(visitor, name):
    caller, wrong = visitor(name), []
    for row in ROWS:
        status, wrote = caller.ask(row)
        wanted = row.status if name in row.allowed else refusal_of(row, name)
        if status != wanted or (wrote and name not in row.allowed):
            wrong.append(f"{row.method} {row.path}: {status}, not {wanted}; wrote: {wrote}")

    assert wrong == []


TOKEN = re.compile(r"[\w-]{32,}")


def test_an_outsider_gets_from_each_route_what_they_would_if_the_team_had_done_nothing(
    hub, settings, monkeypatch
):
    settings.ALLOWED_NETWORKS = [ip_network("127.0.0.1")]
    monkeypatch.setattr(workers, "behaviours_with_a_worker", set)  # Queued calls raise a banner.
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    hub.agent = hub.add_agent("payroll-bot")
    hub.reviewer = hub.add_person("insider", "reviewer", groups=["payroll"])
    agent_actions.set_team(hub.agent, "payroll", actor=OPERATOR)
    with serving(lambda request: (200, b"", {})) as service:
        names = world.install(hub, service.url)
    person = hub.add_person("outsider", "reviewer", groups=["support"])

    outsider = Visitor(person, names, is_person=True)

    def answers():
        outsider.in_browser = Client()  # It has none of the messages that forms left.
        outsider.in_browser.force_login(person)
        replies = {f"{row.method} {row.path}": outsider.send(row)[0] for row in ROWS}
        return {name: (one.status_code, TOKEN.sub("", one.text)) for name, one in replies.items()}

    with transaction.atomic():
        names |= (of_the_team := world.add_calls(hub))
        hub.decide(hub.submit(arguments={"order_id": "A-4"}))
        summing.catch_up()
        with_calls = answers()
        transaction.set_rollback(True)
    without = answers()

    for row in ROWS:
        status, text = with_calls[name := f"{row.method} {row.path}"]
        assert text.splitlines() == without[name][1].splitlines(), name
        assert status == without[name][0], name
        assert "payroll" not in text, name
        if "reviewer" in row.allowed and any(f"/{{{one}}}" in row.path for one in of_the_team):
            assert status == 404, name


@pytest.mark.parametrize("name", ["agent", "reviewer", "admin"])
def test_a_method_that_is_not_in_the_table_does_nothing(visitor, name):
    caller, listed = visitor(name), defaultdict(set)
    for row in ROWS:
        if "nobody" not in row.allowed and row.path != "/admin/":
            listed[row.path.partition("?")[0]].add(row.method)
    # One path stands for each route, with the methods of them all.
    methods = defaultdict(set)
    for path, known in listed.items():
        methods[route_of(path)] |= known
    answers = {
        (method, path): caller.ask(Row(method, path, frozenset(), 0))
        for path in listed
        for method in METHODS - methods[route_of(path)]
    }

    harmless = {(status, False) for status in ("sign in", 302, 403, 405)}
    assert {asked: answer for asked, answer in answers.items() if answer not in harmless} == {}


def test_a_token_opens_no_page_and_a_session_no_api(visitor):
    admin, closed = visitor("admin"), [row for row in ROWS if "nobody" not in row.allowed]

    assert [(row.path, *admin.ask(row, crossed=True)) for row in closed] == [
        (row.path, refusal_of(row, "nobody"), False) for row in closed
    ]


def test_no_form_is_taken_without_its_csrf_token(visitor):
    callers = {name: visitor(name, enforce_csrf_checks=True) for name in PEOPLE}
    forms = [row for row in ROWS if row.method == "POST" and not takes_a_key(row)]

    assert {callers[min(row.allowed)].ask(row) for row in forms} == {(403, False)}


@pytest.mark.parametrize("name", sorted(PEOPLE))
def test_the_navigation_leads_each_role_to_its_pages_and_no_others(visitor, name):
    text = visitor(name).in_browser.get("/account").text
    links = re.findall('href="([^"]+)"', text[text.index("<nav") : text.index("</nav>")])
    of_its_own = [row for row in ROWS if row.is_page and row.path.count("/") == 1]

    assert set(links) == {row.path for row in of_its_own if name in row.allowed} - {"/stuck"} | {
        "/api/docs"
    }


def test_mcp_admits_only_agents(visitor):
    """/mcp is served before Django's routes, by way of this function."""

    def answer(name):
        try:
            admission.sender_of(RequestFactory().post("/mcp", headers=visitor(name).headers))
        except admission.NotAdmitted as refusal:
            return refusal.status
        return 200

    assert {name: answer(name) for name in CALLERS} == {
        "nobody": 401,
        **dict.fromkeys(AGENTS, 200),
        **dict.fromkeys(PEOPLE, 403),
    }


def routes_in(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver) and pattern.app_name != "admin":
            yield from routes_in(pattern.url_patterns, route)
        else:  # Django's admin counts as one. The dashboard's test_access.py tries its tables.
            yield route


def test_every_route_is_in_the_table():
    in_the_table = {route_of(row.path) for row in ROWS} | DOORS

    assert set(routes_in(get_resolver().url_patterns)) == in_the_table, "See table.py."
