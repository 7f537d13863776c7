"""A result that is MCP content, over REST and on the call's page."""

from tests.agents.mcp.content_tools import PICTURE
from toolhub import attachment, define_tool

SCRIPT = "<script>go()</script>"
PARTS = [SCRIPT, PICTURE, attachment(b"<svg/>" * 20_000, "image/svg+xml")]


def test_the_page_shows_its_pictures_and_rest_gives_it_whole_with_a_text(hub, reviewer):
    hub.offer(define_tool(lambda: PARTS, name="draw", description="Draw.", read_only=True))
    call = hub.run(hub.submit("draw", {}))

    page = reviewer.get(call.get_absolute_url()).text
    reply = hub.api(hub.agent).get(f"/api/v1/calls/{call.id}").json()

    assert f'<img src="data:image/gif;base64,{PICTURE["data"]}"' in page
    assert "&lt;script&gt;go()" in page and SCRIPT not in page
    assert "[image, image/svg+xml]" in page and "data:image/svg" not in page
    assert reply["result"] == PARTS
    assert reply["result_text"] == f"{SCRIPT}\n[image, image/gif]\n[image, image/svg+xml]"
