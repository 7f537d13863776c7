"""Reviewers see a coding agent's command as a command, and its edit as a diff."""

import html
import re

import pytest
from django.core.management import CommandError, call_command

from agents.identity.agent_actions import add_agent
from tests.approvals.dashboard.components.test_what_is_shown import raw_arguments
from tests.approvals.dashboard.reading import section, words
from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.calls import policies
from toolhub.calls.models import Call
from toolhub.calls.refusals import Forbidden
from toolhub.policy import starter

CONTEXT = {
    "conversation_id": "talk-7",
    "cwd": "/home/dev/app/src",
    "project": "/home/dev/app",
    "on_behalf_of": "reviewer",
}
PATCH = """*** Begin Patch
*** Update File: a.py
@@ def f():
 same
-old
+new
 *** Delete File: b.py
*** End Patch"""


@pytest.fixture
def submit(hub):
    api = hub.api(add_agent("coder", ["*"], runs_tools=True, actor=OPERATOR)[0])

    def submitted(tool, arguments, **context):
        body = {"tool": tool, "arguments": arguments, "context": {**CONTEXT, **context}}
        reply = api.post("/api/v1/calls", {**body, "run_by": "caller"}, "application/json")
        return Call.objects.get(id=reply.json()["id"])

    return submitted


@pytest.fixture
def shown(submit, reviewer):
    """Submits a call, and gives what its page shows before the raw JSON, and its queue's row."""

    def parts(tool, arguments):
        call = submit(tool, arguments, on_behalf_of="dev@example.com")
        page = reviewer.get(call.get_absolute_url()).text
        assert raw_arguments(page) == arguments
        row = re.search(rf'<a id="row-{call.id}".*?</a>', page, re.DOTALL)[0]
        return section(page, "arguments").partition('<details class="raw"')[0], row

    return parts


def diff(markup):
    lines = re.findall(r'<(del|ins) class="text">(.*?)</\1>', markup)
    return [{"del": "-", "ins": "+"}[tag] + html.unescape(text) for tag, text in lines]


@pytest.mark.parametrize("tool", ["Bash", "Shell", "run_shell_command"])
def test_a_command_is_shown_with_its_folder_person_and_conversation(shown, tool):
    page, row = shown(tool, {"command": 'rm "a" <b>', "dir_path": "/etc"})

    assert '<pre class="command">rm &quot;a&quot; &lt;b&gt;</pre>' in page
    assert 'dir_path"/etc"' in words(page)
    assert '$ rm "a" <b>' in words(row)
    for text in ("/home/dev/app/src", "for dev@example.com", "conversation talk-7"):
        assert text in words(page)
        assert text in words(row)


@pytest.mark.parametrize("tool", ["Edit", "replace"])
def test_an_edit_is_shown_as_a_diff(shown, tool):
    edit = {"old_string": "if a:\n    <b>", "new_string": "if a:\n    c", "replace_all": True}
    page, row = shown(tool, {"file_path": "a.py", **edit})

    assert diff(page) == ["-    <b>", "+    c"]
    assert all(text in words(page) for text in ("a.py", "if a:", "replace_alltrue"))
    assert "+1 \u22121 a.py" in words(row)
    assert diff(row) == ["-<b>", "+c"]


def test_each_of_several_edits_keeps_its_own_options(shown):
    edits = [{"old_string": "a", "new_string": ""}, {"old_string": "b", "new_string": "c", "x": 1}]
    page, _ = shown("MultiEdit", {"file_path": "a.py", "edits": edits})

    assert diff(page) == ["-a", "-b", "+c"]
    assert words(page).endswith("x1")


@pytest.mark.parametrize("tool", ["Write", "write_file"])
def test_a_written_file_is_all_added_lines(shown, tool):
    page, row = shown(tool, {"file_path": "a.py", "content": "a\n\nb\n"})

    assert diff(page) == ["+a", "+", "+b"]
    assert "+3 \u22120 a.py" in words(row)


def test_a_patch_shows_every_line_and_names_every_file(shown):
    page, row = shown("apply_patch", {"command": PATCH})

    assert diff(page) == ["-old", "+new"]
    assert all(line.lstrip(" +-") in words(page) for line in PATCH.split("\n"))
    assert "Update a.py, Delete b.py" in words(row)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": "ls\u202e\rEND"}),
        ("Write", {"file_path": "a\u202e", "content": "\tx\rEND"}),
        ("Edit", {"file_path": "a", "old_string": "a", "new_string": "a\u202e\rEND"}),
        ("apply_patch", {"command": "*** Add File: a\u202e\n+\rEND"}),
    ],
)
def test_invisible_characters_are_marked(shown, tool, arguments):
    for markup in shown(tool, arguments):
        assert all(text in markup for text in ("U+202E", "U+000D", "END"))
        assert "\u202e" not in markup


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": ["ls", "END"]}),
        ("Bash", {"command": "ls" + " " * 5000 + "END"}),
        ("Write", {"file_path": "a", "path": "END", "content": "a"}),
        ("Write", {"file_path": "a", "content": "a\n" * 5000 + "END"}),
        ("Write", {"file_path": "a", "content": "a", "contents": "END"}),
        ("Edit", {"file_path": "a", "old_string": "a", "new_string": "b", "edits": ["END"]}),
        ("Edit", {"file_path": "a", "old_string": "a\n" * 600, "new_string": "b\n" * 600 + "END"}),
        ("MultiEdit", {"file_path": "a", "edits": [{"old_string": "a", "new_string": ""}, "END"]}),
        ("apply_patch", {"command": PATCH, "input": "END"}),
        ("apply_patch", {"command": PATCH + "\nEND"}),
    ],
)
def test_nothing_is_hidden_however_odd_or_large_the_arguments(shown, tool, arguments):
    assert "END" in shown(tool, arguments)[0]


def test_the_starter_policy_is_applied_by_one_command(hub, submit, capsys):
    call_command("policy", "starter", "--apply")

    assert "Warning" not in capsys.readouterr().err
    assert submit("Bash", {"command": "git status"}).status == "queued"
    with pytest.raises(Forbidden, match="on your behalf"):
        hub.decide(submit("Bash", {"command": "git push"}))

    call_command("policy", "starter", "--apply", "--self-approval")

    for tool, command in [("Bash", "git push -f ../a"), ("Bash", "ls $A"), ("apply_patch", PATCH)]:
        assert hub.decide(submit(tool, {"command": command})).status == "queued"


def test_the_starter_policy_replaces_no_other_rules_and_allows_no_tool_of_toolhubs(hub, capsys):
    hub.offer(define_tool(hub.tools[0].fn, name="read_file"))
    with pytest.raises(CommandError, match="of its own named read_file"):
        call_command("policy", "starter", "--apply")
    before = hub.apply([{"name": "all", "effect": "deny"}])
    with pytest.raises(CommandError, match="would replace the rules"):
        call_command("policy", "starter", "--apply")

    call_command("policy", "starter")

    assert (capsys.readouterr().out, policies.current_version()) == (starter.text(), before)
