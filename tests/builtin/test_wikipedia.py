import pytest

from tests.builtin.loopback import serving
from toolhub import InvalidArguments, ToolError, ToolSet
from toolhub.builtin import wikipedia
from toolhub.tools.loading import load

# Demo data.
PAGES = {"Tea": "Tea is a drink.", "R&D": "Work on new things."}
REDIRECTS = {"Cuppa": "Tea"}


def mediawiki(request):
    """`action=query` with a search as its generator, giving only what was asked for."""
    asked = request.query
    if not request.headers["User-Agent"].startswith("Toolhub/"):
        return 403, b"Please set a user agent.", {}
    if (asked["action"], asked["generator"], asked["format"]) != ("query", "search", "json"):
        return 200, {"error": {"code": "badvalue", "info": "Unrecognized value."}}, {}
    title = asked["gsrsearch"]
    if title not in PAGES | REDIRECTS:
        return 200, {"batchcomplete": True}, {}
    title = REDIRECTS.get(title, title) if "redirects" in asked else title
    page = {"pageid": 1, "ns": 0, "title": title, "index": 1}
    if "extracts" in asked["prop"].split("|"):
        text = PAGES.get(title, "")
        page["extract"] = text if "explaintext" in asked else f"<p>{text}</p>"
    if "info" in asked["prop"].split("|") and asked.get("inprop") == "url":
        page["fullurl"] = f"https://wiki.example/wiki/{title}"
    pages = [page] if asked.get("formatversion") == "2" else {"1": page}
    return 200, {"batchcomplete": True, "query": {"pages": pages}}, {}


@pytest.fixture(autouse=True)
def wiki(monkeypatch):
    with serving(mediawiki) as service:
        monkeypatch.setenv("TOOLHUB_WIKIPEDIA_URL", service.url + "/{lang}/api.php")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield service


def search(tool=wikipedia, **arguments):
    return ToolSet("builtin", [tool]).call("wikipedia", arguments)


def test_it_loads_like_any_other_tool_and_is_read_only():
    assert load(["toolhub.builtin:wikipedia"]).tools() == {"wikipedia": wikipedia}
    assert wikipedia.options.read_only


@pytest.mark.parametrize(("query", "title"), [("Tea", "Tea"), ("Cuppa", "Tea"), ("R&D", "R&D")])
def test_it_gives_the_article_that_a_query_leads_to(query, title):
    url = f"https://wiki.example/wiki/{title}"
    assert search(query=query) == {"title": title, "content": PAGES[title], "url": url}


@pytest.mark.parametrize("lang", [None, "de", "simple", "zh-min-nan", "be-x-old"])
def test_lang_chooses_the_wiki(wiki, lang):
    search(query="Tea", lang=lang)
    assert wiki.requests[0].path == f"/{lang or 'en'}/api.php"


@pytest.mark.parametrize("lang", ["a.example/", "en#", "en@a", "en:1", "../a", "en\n", "", "en-"])
def test_lang_is_a_language_code_and_nothing_else(wiki, lang):
    with pytest.raises(InvalidArguments, match="lang"):
        search(query="Tea", lang=lang)
    assert wiki.requests == []


def test_only_the_operator_sets_the_address(wiki):
    with pytest.raises(InvalidArguments, match="url: unknown field"):
        search(query="Tea", url=wiki.url)
    search(wikipedia.bind(url=wiki.url + "/bound/{lang}", user_agent="Toolhub/demo"), query="Tea")
    [request] = wiki.requests
    assert (request.path, request.headers["User-Agent"]) == ("/bound/en", "Toolhub/demo")


def test_no_match_says_to_try_other_words():
    with pytest.raises(ToolError, match="Try other words"):
        search(query="Nothing")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((429, b"", {"Retry-After": "7"}), "Try again in 7 seconds"),
        ((429, b"", {}), "Try again later"),
        ((503, b"", {}), "HTTP 503"),
        ((302, b"", {"Location": "/elsewhere"}), "no Wikipedia at that language"),
        ((200, b"<html>", {}), "not the JSON"),
        ((200, {"error": {"code": "busy", "info": "Search is busy."}}, {}), "Search is busy"),
        (None, "could not be reached"),
    ],
)
def test_a_failure_is_explained_after_one_request(wiki, reply, message):
    wiki.answer = lambda request: reply
    with pytest.raises(ToolError, match=message):
        search(query="Tea")
    assert len(wiki.requests) == 1
