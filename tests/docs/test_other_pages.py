import json
import re
from pathlib import Path

import pytest

from toolhub import define_tool
from toolhub.builtin import ask_user_question

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_readmes_tool_waits_for_approval_and_then_writes_its_file(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("README.md", "python")[0], names := {})
    hub.offer(names["write_note"])
    call = hub.submit(**json.loads(re.search(r"-d '(.*)'", blocks("README.md", "sh")[1])[1]))
    assert hub.run(call).status == "pending"

    hub.run(hub.decide(call))

    assert (tmp_path / "notes.txt").read_text() == "Hello"


def test_the_sample_policy_does_what_it_says(hub):
    hub.add_person("lead", "reviewer", groups=["finance", "leads"])
    hub.offer(define_tool(hub.tools[0].fn, name="refund_order"))
    hub.apply(blocks("docs/policy.md", "yaml")[0])

    calls = [hub.submit("refund_order", {"order_id": "A", "amount": n}) for n in (50, 950, 1)]

    assert [call.read("verdict")["rules"] for call in calls] == [
        *(["small-refunds"], ["large-refunds"], ["daily-refunds"])
    ]


def test_the_sample_question_takes_the_sample_answer(hub):
    hub.offer(ask_user_question)
    asked, answer = map(json.loads, blocks("docs/api.md", "json"))
    call = hub.submit(**asked)
    url = f"/api/v1/calls/{call.id}/decisions"

    hub.api(hub.reviewer).post(url, {**answer, "digest": call.digest}, "application/json")

    assert hub.run(call).read("result")["answers"] == answer["answers"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_setting_is_documented():
    used = set(re.findall(r'"(TOOLHUB_\w+)"', (ROOT / "toolhub/settings.py").read_text()))
    documented = set(re.findall(r"TOOLHUB_\w+", "".join(page.read_text() for page in PAGES)))

    assert used - documented == set()
