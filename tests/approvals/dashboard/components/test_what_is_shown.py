import html
import json
import re
from typing import Any

import pytest
from pydantic import SecretStr

from tests.approvals.dashboard.reading import section, words
from toolhub import define_tool
from toolhub.tools.errors import InvalidArguments


@define_tool(read_only=True)
def echo(value: Any) -> Any:
    """Give the value back."""
    return value


@define_tool(read_only=True)
def huge() -> str:
    """Give nearly the largest result that is stored."""
    return "\u202e" + "r" * (5 * 1024**2 - 100) + "END"


@define_tool
def connect(password: SecretStr, port: int = 1) -> None:
    """Connect."""


@pytest.fixture(autouse=True)
def tools(hub):
    hub.offer(echo, huge, connect)


def raw_arguments(page):
    """The value that the last JSON block of the arguments spells."""
    block = re.findall(r'<pre class="json">(.*?)</pre>', section(page, "arguments"), re.DOTALL)[-1]
    return json.loads(html.unescape(re.sub("<[^>]+>", "", block)))


@pytest.mark.parametrize("hidden", "\u202e\u2066\u200b\u200d\ufeff\xad\x1b\r\u3164\U000e0041")
def test_an_invisible_character_is_marked_wherever_it_is(hub, reviewer, hidden):
    def text(place):
        return f"<i>{place}{hidden}."

    value = {text("key"): text("value")}
    context = {text("name"): text("context")}
    done = hub.run(hub.submit("echo", {"value": value}, reason=text("reason"), context=context))
    rejected = hub.decide(hub.submit(), "reject", comment=text("comment"))
    waiting = hub.submit(arguments={"order_id": text("order")})
    urls = [call.get_absolute_url() for call in (done, rejected, waiting)]
    pages = [reviewer.get(url).text for url in (*urls, "/", "/history", "/live/queue")]
    assert [page for page in pages if hidden in page or "<i>" in page] == []
    mark = f"U+{ord(hidden):04X}."
    for place, times in {"key": 2, "value": 2, "reason": 1, "name": 1, "context": 1}.items():
        assert words(pages[0]).count(f"<i>{place}{mark}") == times
    assert f"<i>comment{mark}" in words(pages[1])
    escape = json.dumps(hidden)[1:-1]
    for page in pages[3:]:
        assert f"<i>order{mark}" in words(page) or f"<i>order{escape}." in words(page)
    assert raw_arguments(pages[0]) == {"value": value}
    whole = reviewer.get(f"{urls[0]}/result").text
    assert (hidden in whole, json.loads(whole)) == (False, value)


def test_what_follows_a_run_of_spaces_is_shown_and_no_list_can_approve(hub, reviewer):
    padded = "id = 1" + " " * 300 + "OR 1=1"
    call = hub.submit(arguments={"order_id": padded}, reason=padded, context={padded: padded})
    page = reviewer.get(call.get_absolute_url()).text
    marked = f'title="Spaces: 300">{" " * 300}</span>OR 1=1'
    assert [section(page, name).count(marked) for name in ("arguments", "claim")] == [2, 3]
    for url in ("/history", f"/live/queue?current={call.id}"):
        listed = reviewer.get(url).text
        assert ("…</span>" in listed, 'name="decision"' in listed) == (True, False)


def test_calls_that_differ_only_in_a_secret_look_alike_but_for_their_digests(hub, reviewer):
    one, other = (hub.submit("connect", {"password": word}) for word in ("hunter-1", "hunter-2"))
    pages = [reviewer.get(call.get_absolute_url()).text for call in (one, other)]
    assert section(pages[0], "arguments") == section(pages[1], "arguments")
    assert "secret, masked" in pages[0]
    assert "hunter" not in "".join([*pages, reviewer.get("/history").text])
    swapped = {"decision": "approve", "digest": one.digest}
    assert reviewer.post(other.get_absolute_url(), swapped).status_code == 409


def test_a_secret_in_a_wrongly_typed_field_reaches_no_page(hub, reviewer):
    wrong = {"password": ["hunter-1"], "port": "hunter-2"}
    with pytest.raises(InvalidArguments):
        hub.submit("connect", wrong)
    calls = [
        {"tool": "connect", "arguments": wrong},
        {"tool": "refund", "arguments": {"order_id": "A"}},
    ]
    hub.api(hub.agent).post("/api/v1/batches", {"calls": calls}, content_type="application/json")
    page = reviewer.get("/").text
    assert ("Invalid" in section(page, "batch"), "hunter" in page) == (True, False)


def nested(levels):
    return json.loads('{"k":' * levels + '"END"' + "}" * levels)


LARGE = {
    "1 MiB of text": lambda: "x" * (1024**2 - 100) + "END",
    "1 MiB of marks": lambda: "a\u200b" * 250_000,
    "64 levels": lambda: nested(63),
    "100,000 items": lambda: list(range(100_000)),
    "50,000 keys": lambda: {f"k{n}": n for n in range(50_000)},
}


@pytest.mark.parametrize("name", LARGE)
def test_large_arguments_are_shown_whole_in_few_elements(hub, reviewer, name):
    value = LARGE[name]()
    page = reviewer.get(hub.submit("echo", {"value": value}).get_absolute_url()).text
    assert raw_arguments(page) == {"value": value}
    assert page.count("</") < 3000
    assert len(reviewer.get("/history").text) < 15_000


def test_a_large_result_is_shortened_with_a_link_to_the_whole(hub, reviewer):
    url = hub.run(hub.submit("huge", {})).get_absolute_url()
    page = reviewer.get(url).text
    assert len(page) < 20_000
    assert (f'href="{url}/result"' in page, "\u202e" in page) == (True, False)
    whole = reviewer.get(f"{url}/result")
    assert whole["Content-Type"] == "text/plain; charset=utf-8"
    assert json.loads(whole.text) == "\u202e" + "r" * (5 * 1024**2 - 100) + "END"
