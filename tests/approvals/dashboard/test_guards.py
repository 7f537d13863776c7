from django.test import Client

from tests.rig.stack import PASSWORD
from toolhub.audit.models import Event


def test_only_a_reviewers_post_of_the_right_digest_decides(hub, client):
    call = hub.submit()
    url, form = call.get_absolute_url(), {"decision": "approve", "digest": call.digest}
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(hub.reviewer)
    assert strict.post(url, form).status_code == 403
    client.force_login(hub.add_person("auditor", "auditor", "admin"))
    assert 'id="decision"' not in client.get(url).text
    assert client.post(url, form).status_code == 403
    client.force_login(hub.reviewer)
    assert client.get(url, form).status_code == 200
    assert client.post(url, form | {"decision": "reject"}).status_code == 422
    stale = client.post(url, form | {"digest": "old", "comment": "my words"})
    assert (stale.status_code, "my words" in stale.text) == (409, True)
    assert hub.get(call).status == "pending"


def test_an_agents_text_is_escaped_and_marked(hub, client):
    call = hub.submit(arguments={"order_id": "<i>\u202e"}, reason="<i>\u202e")
    client.force_login(hub.reviewer)
    for url in (call.get_absolute_url(), "/history"):
        page = client.get(url).text
        assert ("<i>" in page, "\u202e" in page, "U+202E" in page) == (False, False, True)


def test_a_lock_out_keeps_the_destination_and_is_recorded_once(hub, client):
    for password in [*["wrong"] * 5, PASSWORD]:
        reply = client.post("/login?next=/history", {"username": "reviewer", "password": password})
    assert (reply.status_code, "/login?next=/history" in reply.text) == (429, True)
    assert [event.kind for event in Event.objects.filter(chain="sign-ins")] == ["locked_out"]
