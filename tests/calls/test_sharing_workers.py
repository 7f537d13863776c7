from datetime import timedelta

import pytest

from toolhub import define_tool
from toolhub.calls import attempts, fairness, runner
from toolhub.tools.errors import DefinitionError


@pytest.fixture
def looking(hub, monkeypatch):
    monkeypatch.setattr(fairness, "LOOK_SECONDS", 0)
    monkeypatch.setattr(fairness, "PATIENCE", timedelta())


def test_another_agents_call_passes_a_backlog(hub, looking):
    flood = [hub.submit("lookup") for _ in range(5)]
    attempts.claim(flood[0].id, hub.worker)
    quick = hub.submit("lookup", agent=hub.add_agent("other"))

    runner.run(flood[1].id, hub.worker)

    assert (hub.get(quick).status, hub.get(flood[1]).status) == ("succeeded", "queued")
    assert hub.run(flood[1]).status == "succeeded"


def test_a_call_that_cannot_start_takes_nobodys_turn(hub, looking):
    @define_tool(read_only=True, max_concurrency=1)
    def slow() -> None:
        """Be slow."""

    hub.offer(slow)
    attempts.claim(hub.submit("slow", {}).id, hub.worker)
    blocked = hub.submit("slow", {}, agent=hub.add_agent("other"))

    assert hub.run(hub.submit("lookup")).status == "succeeded"
    assert hub.get(blocked).status == "queued"


@pytest.mark.parametrize(
    "option", [{"max_concurrency": 0}, {"max_concurrency": True}, {"queue": "a b"}, {"queue": 1}]
)
def test_a_bad_limit_or_queue_fails_where_it_is_defined(option):
    with pytest.raises(DefinitionError, match=next(iter(option))):
        define_tool(lambda: None, name="tool", **option)
