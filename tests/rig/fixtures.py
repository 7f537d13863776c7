"""Fixtures for tests that use real processes."""

from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig.services import Postgres, Redis, need
from tests.rig.stack import ROOT, Stack

LEDGER_TOOLS = ROOT / "tests/rig/ledger_tools.py"


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with closing(Redis()) as server:
        yield server


@pytest.fixture(scope="module", params=["embedded", "production"])
def services(request):
    """What `Stack` needs for each mode."""
    if request.param == "embedded":
        return {}
    get = request.getfixturevalue
    return {"postgres": get("postgres"), "redis": get("redis_server")}


@pytest.fixture(scope="module")
def stack(request, services, tmp_path_factory):
    """An installation in each mode, shared by a module, which may set `TOOLS` and `STACK`."""
    tools = getattr(request.module, "TOOLS", LEDGER_TOOLS)
    options = getattr(request.module, "STACK", {})
    with Stack(tmp_path_factory.mktemp("stack"), tools, **services, **options) as running:
        yield running


@pytest.fixture
def new_stack(tmp_path_factory):
    """Starts an installation for one test. It is embedded unless given `**services`."""
    with ExitStack() as started:

        def start(tools=LEDGER_TOOLS, **options):
            return started.enter_context(Stack(tmp_path_factory.mktemp("stack"), tools, **options))

        yield start


@pytest.fixture(scope="module")
def browser():
    # For a module only: while Playwright's event loop runs, Django refuses database access.
    chromium = need("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=quiet)) as launched,
    ):
        yield launched
