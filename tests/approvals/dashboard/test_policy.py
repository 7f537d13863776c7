import html
import re

import pytest

from agents.models import Person
from approvals import policy_trial
from tests.approvals.dashboard.governed import apply, every_row, refund, rules
from tests.approvals.dashboard.reading import section, words
from toolhub import Deny, define_tool
from toolhub.calls import policies
from toolhub.policy.parsing import parse

SMALL = rules("name: small, tools: refund, when: args.amount < 50, effect: allow")
LARGE = rules("name: large, when: args.amount > 500, effect: ask, approvals: 2, expires_after: 2h")


@pytest.fixture
def send(sign_in):
    admin = sign_in("admin")
    return lambda action, text, **form: admin.post(
        "/policy", {"action": action, "text": text.replace("\n", "\r\n"), "began": 0, **form}
    )


def draft_in(page):
    return html.unescape(re.search(r'<textarea id="text"[^>]*>\n(.*?)</tex', page.text, re.S)[1])


def diff_id_in(page):
    return re.search(r'name="diff_id" value="([^"]+)"', page.text)[1]


def test_the_starter_is_valid_and_so_are_its_examples(sign_in):
    starter = draft_in(sign_in("admin").get("/policy"))
    assert parse(starter).rules == ()
    assert len(parse(starter.replace("rules: []", "rules:").replace("\n#  ", "\n  ")).rules) == 3


def test_only_the_text_whose_difference_was_shown_is_applied(send):
    diff_id = diff_id_in(send("check", SMALL))
    for refused in (send("apply", LARGE), send("apply", LARGE, diff_id=diff_id)):
        assert (refused.status_code, draft_in(refused)) == (409, LARGE)
    assert policies.current_version() is None
    assert send("apply", SMALL, diff_id=diff_id).status_code == 302
    applied = policies.current_version()
    assert (applied.text, applied.applied_by) == (SMALL, "person:the-admin")


def test_a_version_applied_meanwhile_must_be_seen_first(send):
    diff_id, theirs = diff_id_in(send("check", SMALL)), apply(LARGE)
    page = send("apply", SMALL, diff_id=diff_id)
    assert (page.status_code, policies.current_version()) == (409, theirs)
    assert "was applied after you began" in page.text
    assert "<del>  - {name: large" in page.text
    assert send("apply", SMALL, diff_id=diff_id_in(page)).status_code == 302


@pytest.mark.parametrize("action", ["check", "try", "backtest", "apply"])
def test_a_fault_shows_its_line_and_keeps_the_draft(send, action):
    text = "\n" + SMALL + "  - {name: </textarea>, effect: maybe}\n"
    page = send(action, text, arguments='{"kept": 1}')
    assert (page.status_code, draft_in(page), "kept" in page.text) == (422, text, True)
    assert re.search(r'class="faulty"><span class="number">4<.*effect: maybe', page.text)
    assert 'value="apply"' not in page.text


@pytest.mark.parametrize("text", ["", "\0", "rules: []\n# \0"])
def test_odd_text_is_refused(send, text):
    assert send("check", text).status_code == 422


def test_checking_warns_of_unknown_tools_and_too_few_reviewers(send):
    said = words(send("check", LARGE.replace("effect", "tools: refnud, effect")).text)
    assert "fits no tool (did you mean refund?)" in said
    assert "asks for 2 approvals, but there is 1 active reviewer" in said


def test_a_sample_goes_through_the_tools_parser_and_is_not_stored(send):
    before = every_row()
    page = send(
        "try", LARGE, tool="refund", agent="agent", arguments='{"order_id": "A", "amount": "600"}'
    )
    said = words(section(page.text, "trial"))
    assert "It would need approval. The rule large asks for approval" in said
    assert "needs 2 approvals from any reviewer; expires after 2" in said
    assert ("has no hooks" in said, '"amount": 600' in said, every_row()) == (True, True, before)


def test_a_sample_consults_the_tools_hooks_and_says_so(hub, send):
    @define_tool(check_permissions=lambda args, ctx: Deny(f"Not in {ctx.context['env']}."))
    def wipe() -> None:
        """Wipe."""

    hub.offer(wipe)
    said = words(send("try", SMALL, tool="wipe", agent="agent", context='{"env": "live"}').text)
    assert "It would be denied. Not in live." in said
    assert "were consulted, as for a real call. It has check_permissions." in said


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"arguments": "{"}, "The arguments cannot be read as JSON"),
        ({"arguments": "{}"}, "The tool refuses these arguments"),
        ({"context": "[]"}, "Write the context as a JSON object"),
        ({"context": '{"a": 1, "a": 2}'}, "The context cannot be"),
        ({"agent": "\0"}, "Choose an agent"),
        ({"tool": "gone"}, "There is no tool named"),
    ],
)
def test_a_bad_sample_is_explained_and_keeps_the_draft(send, sample, expected):
    good = {"tool": "refund", "agent": "agent", "arguments": '{"order_id": "A"}'}
    page = send("try", SMALL, **good | sample)
    assert (expected in words(page.text), draft_in(page)) == (True, SMALL)


def test_a_backtest_links_to_calls_says_when_it_is_partial_and_changes_nothing(
    hub, send, monkeypatch
):
    monkeypatch.setattr(policy_trial, "BACKTEST_CALLS", 2)
    calls = [hub.decide(refund(hub, amount), "reject") for amount in (1, 2, 100)]
    before = every_row()
    shown = section(send("backtest", SMALL).text, "backtest")
    assert [call.get_absolute_url() in shown for call in calls] == [False, True, False]
    assert ("Only the most recent 2 calls" in shown, every_row()) == (True, before)
    monkeypatch.setattr(policy_trial, "BACKTEST_SECONDS", 0)
    assert "Time ran out after 0 of" in send("backtest", SMALL).text


def test_anyone_signed_in_reads_the_policy_and_what_each_version_changed(sign_in):
    apply(SMALL)
    second, auditor = apply(LARGE + "# <i>\u202e\n"), sign_in("auditor")
    page = auditor.get("/policy").text
    assert [part in page for part in ("name: large", "<textarea", "<i>", "\u202e")] == [1, 0, 0, 0]
    version = auditor.get(f"/policy/versions/{second.id}").text
    assert "Applied by tests at the command line" in words(version)
    assert "<del>  - {name: small" in version
    assert auditor.get(f"/policy/versions/{10**30}").status_code == 404


def test_checking_warns_of_a_mistyped_agent(send):
    said = words(send("check", SMALL.replace("effect", "agents: agnet, effect")).text)
    assert "'agnet' fits no agent (did you mean agent?)" in said


def test_an_old_version_is_restored_as_a_new_one_after_its_difference_is_shown(sign_in, reviewer):
    old, new, admin = apply(SMALL), apply(LARGE), sign_in("admin")
    link = f"/policy?from={old.id}"
    assert link in admin.get(f"/policy/versions/{old.id}").text
    assert "?from=" not in admin.get(f"/policy/versions/{new.id}").text
    assert "?from=" not in reviewer.get(f"/policy/versions/{old.id}").text + reviewer.get(link).text

    page = admin.get(link)
    assert (draft_in(page), policies.current_version()) == (SMALL, new)
    assert "<del>  - {name: large" in page.text and "after you began" not in page.text
    admin.post(link, {"action": "apply", "text": SMALL, "diff_id": diff_id_in(page)})

    assert (policies.current_version().id, policies.current_version().text) == (new.id + 1, SMALL)
    for number in "99", "x", "9" * 30, "%00":
        assert admin.get(f"/policy?from={number}").status_code == 404


def test_an_old_version_that_no_longer_fits_opens_with_its_fault(hub, sign_in):
    Person.objects.update(groups=["finance"])
    old = apply(rules("name: big, effect: ask, reviewers: finance"))
    apply(SMALL)
    Person.objects.update(groups=[])

    page = sign_in("admin").get(f"/policy?from={old.id}")

    assert draft_in(page) == old.text
    assert "unknown group" in page.text and 'value="apply"' not in page.text
