"""`within()` and `url()`, and the warning for a rule that tests a prefix in their place."""

import pytest

from tests.policy.making import call, outcome, policy_of
from toolhub.policy.cel.budget import Budget
from toolhub.policy.linting import warnings


def within(path, folder="/srv/app"):
    return outcome("within(args.path, args.folder)", {"path": path, "folder": folder})


def test_a_path_is_within_a_folder_once_its_dots_are_resolved():
    inside = ["/srv/app", "/srv/app/", "//srv//app/./a", ".", "a/../b", "../app/a", "..a", "a/~"]
    outside = ["/srv/app/../../etc", "/srv/apple", "/srv", "/", "..", "a/../../b", "/SRV/app"]
    assert [path for path in inside + outside if within(path) is not False] == inside
    assert {within(path) for path in inside} == {True}
    assert within("/srv/app/a", "/srv/x/../app/") is within("/../etc", "/") is True


def test_a_path_that_depends_on_who_reads_it_is_an_error():
    for path in ["", "~", "~root/a", "a\\..\\..\\b", "a\0"]:
        assert "a path is empty, starts with ~" in within(path)
    for folder in ["", "srv/app", "~/app", "C:\\app"]:
        assert "not an absolute path" in within("a", folder)
    assert "type" in within(None)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("HTTPS://Example.COM", ["https", "example.com", 443, "/"]),
        ("http://example.com/A/b%20c?d=@e#f", ["http", "example.com", 80, "/A/b%20c"]),
        ("wss://example.com:8443/Zürich", ["wss", "example.com", 8443, "/Z%C3%BCrich"]),
        ("https://evil.test#@example.com", ["https", "evil.test", 443, "/"]),
        ("http://192.0.2.1:0/@a", ["http", "192.0.2.1", 0, "/@a"]),
        ("http://[2001:DB8::1]/", ["http", "2001:db8::1", 80, "/"]),
        ("https://xn--bcher-kva.example", ["https", "xn--bcher-kva.example", 443, "/"]),
    ],
)
def test_a_url_is_read_as_its_parts(text, parts):
    expected = dict(zip(["scheme", "host", "port", "path"], parts, strict=True))
    assert outcome("url(args.url) == args.parts", {"url": text, "parts": expected}) is True


REFUSED = {
    "name or password": ["https://example.com@evil.test", "https://a:b@c.test", "https://@a.test"],
    "a space, a backslash": ["https://a.test\\@b.test", " https://a.test", "https://a.\ntest"],
    "not a valid": ["", "example.com/a", "//a.test", "https://", "https://a.test:65536"],
    "scheme": ["file:///etc/passwd", "javascript:alert(1)", "gopher://a.test"],
    "in the same way": [
        *("https:a.test", "https:///a.test", "https://%61.test", "https://a.test./"),
        *("https://faß.test", "https://a\u3002test", "https://\u212a.test", "https://a;b.test"),
        *("http://0xc0.0.2.1", "http://3221225985", "http://192.0.513", "http://[2001:db8:0::1]"),
        *("https://a.test/a/../b", "https://a.test/a/%2e%2E/b", "https://a.test/a/..%2fb"),
        "https://a.test/a/..;/b",
    ],
}


@pytest.mark.parametrize("problem", REFUSED)
def test_a_url_that_programs_may_read_differently_is_an_error(problem):
    for text in REFUSED[problem]:
        assert problem in str(outcome("url(args.url).host != ''", {"url": text})), text


@pytest.mark.parametrize("when", ["within(args.text, '/')", "url(args.text).port == 80"])
def test_long_text_is_charged_for(when):
    text = "http://a.test" + "/a" * 50_000
    [match] = policy_of({"when": when}).match(call({"text": text}), Budget(10_000))
    assert "too many steps" in match.error


@pytest.mark.parametrize(
    ("when", "remedy"),
    [
        ("args.command.startsWith('ls')", "shell(args.command)"),
        ("args.cmd.trim().startsWith('a') || args.cmd.matches('^git ')", "shell(args.cmd)"),
        ("startsWith(args['filePath'], context.project)", "within(args.filePath, FOLDER)"),
        ("args.all.all(one, one.startsWith('/srv'))", "within(args.all[i], FOLDER)"),
        ("args.to.startsWith('https://example.com')", "url(args.to).host"),
        ("args.request.file_url.startsWith(args.site)", "url(args.request.file_url).host"),
    ],
)
def test_an_allow_rule_that_tests_a_prefix_is_warned_of(when, remedy):
    [warning] = warnings(policy_of({"when": when, "effect": "allow"}), {})
    assert warning.startswith("line 1: in rule rule-0, args")
    assert warning.endswith(f"; use {remedy}")
    assert warnings(policy_of({"when": when, "effect": "deny"}), {}) == []


@pytest.mark.parametrize(
    "when",
    [
        "args.order_id.startsWith('A-') && args.profile.startsWith('a')",
        "args.command.matches('^(ls|pwd)$')",
        "url(args.url).path.startsWith('/docs/')",
        "shell(args.command).all(c, c[0].startsWith('/usr/bin/'))",
        "args.note == 'args.path.startsWith(1)'",
    ],
)
def test_other_tests_of_text_draw_no_warning(when):
    assert warnings(policy_of({"when": when, "effect": "allow"}), {}) == []
