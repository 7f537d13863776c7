"""What SCIM's requests do to people, their access and their approvals."""

import pytest

from agents.identity import person_actions as actions
from agents.models import Person
from tests.agents.scim.conftest import path_of, person_of
from tests.conftest import OPERATOR
from toolhub.audit.models import Event
from toolhub.ops.doctor.people import provisioning


@pytest.fixture
def ann(provider):
    return provider.add_user("ann", emails=[{"value": "ann@example.com"}])


@pytest.fixture
def finance(provider, ann):
    return provider.add_group("Finance", ann)


@pytest.fixture
def approved(hub, ann, finance):
    """A call that ann approved for the group, and that has not started."""
    hub.apply([{"name": "r", "tools": ["refund"], "effect": "ask", "reviewers": ["finance"]}])
    call = hub.decide(hub.submit(), by=person_of(ann))
    assert call.status == "queued"
    return call


@pytest.mark.parametrize("way", ["deactivate", "delete", "deactivate with a clash"])
def test_someone_who_leaves_loses_everything_at_once(provider, hub, client, ann, approved, way):
    api = hub.api(person_of(ann))
    client.force_login(person_of(ann))
    assert api.get("/api/v1/calls").status_code == client.get("/account").status_code == 200

    if way == "delete":
        provider.delete(ann)
    elif way == "deactivate":
        provider.set(ann, active=False)
    else:
        provider.set(ann, 409, active=False, userName="reviewer")

    assert (hub.run(approved).status, hub.ran) == ("pending", [])
    assert Event.objects.get(kind="person_disabled").actor == "system:scim"
    if way == "delete":
        provider.add_user("ann")
    else:
        provider.set(ann, active=True)
    assert person_of(ann).is_active
    assert api.get("/api/v1/calls").status_code == 401
    assert client.get("/account").status_code == 302


@pytest.mark.parametrize("way", ["leave", "rename", "delete"])
def test_losing_a_group_ends_its_role_and_its_approvals(provider, hub, ann, finance, approved, way):
    if way == "leave":
        provider.set(finance, members=[])
    elif way == "rename":
        provider.set(finance, displayName="Treasury")
    else:
        provider.delete(finance)

    assert person_of(ann).groups == (["treasury"] if way == "rename" else [])
    assert person_of(ann).roles == []
    assert (hub.run(approved).status, hub.ran) == ("pending", [])


def test_a_rename_that_was_cut_short_is_finished_by_the_next_request(provider, ann, monkeypatch):
    bob, cy = provider.add_user("bob"), provider.add_user("cy")
    group = provider.add_group("finance", ann, bob, cy)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(actions, "recount_approvals", lambda person, actor: 1 / 0)
        provider.set(group, displayName="tax")
    assert [person_of(one).groups for one in (ann, bob)] == [["tax"], ["finance"]]

    provider.patch(group, {"op": "remove", "path": f'members[value eq "{cy["id"]}"]'})

    assert [person_of(one).groups for one in (ann, bob, cy)] == [["tax"], ["tax"], []]
    provider.add_group("finance")


def test_a_password_does_not_keep_someone_in_their_last_group(provider):
    user = provider.add_user("bo", externalId=None)
    group = provider.add_group("finance", user)
    Person.objects.filter(pk=user["id"]).update(password="usable")

    provider.delete(group)

    assert not person_of(user).has_access


def test_groups_give_roles_by_name_or_id_and_the_roles_attribute_gives_none(
    provider, ann, settings
):
    settings.OIDC_GROUPS = [("platform", "0F-1")]
    odd = provider.add_group("R&D", ann)
    provider.set(ann, roles=[{"value": "auditor"}])
    assert (person_of(ann).roles, person_of(ann).groups) == (["reviewer"], [f"group-{odd['id']}"])

    provider.add_group("Cloud people", ann, externalId="0f-1")

    assert person_of(ann).roles == ["admin", "reviewer"]
    assert provider.add_group("Platform", status=409)["scimType"] == "uniqueness"


def test_without_the_setting_roles_come_from_the_attribute_or_an_admin(provider, ann, settings):
    settings.OIDC_ROLES = []
    actions.change_person(person_of(ann), roles=["auditor"], groups=[], email="", actor=OPERATOR)
    provider.add_group("platform", ann)
    provider.set(ann, title="Clerk")
    assert person_of(ann).roles == ["auditor"]

    provider.set(ann, roles=[{"value": "Reviewer"}, {"value": "User"}])

    assert person_of(ann).roles == ["reviewer"]


def test_a_clash_takes_no_account_and_makes_no_second_voter(provider, hub, ann):
    local = hub.add_person("cy", "admin", email="cy@example.com")
    provider.set(ann, userName="annie")
    people = list(Person.objects.values())

    for name in "CY", " cy@example.com", "Ann", "ANNIE", "ann@example.com":
        provider.add_user(name, 409)
    provider.add_user("other", 409, emails=[{"value": "Cy@example.com"}])
    provider.add_user("other", 409, externalId="id-ann")
    provider.set(ann, 409, emails=[{"value": "cy@example.com"}])
    provider.send("DELETE", f"/Users/{local.pk}", status=404)
    provider.add_group("platform", {"id": str(local.pk)}, status=400)

    assert provider.find("Users", 'userName eq "cy"') == []
    assert list(Person.objects.values()) == people


def test_someone_who_signed_on_first_is_found_and_cannot_be_given_away(provider):
    person = actions.add_person("bo", None, roles=["admin"], external_id="id-bo", actor=OPERATOR)
    Person.objects.filter(pk=person.pk).update(subject="id-bo")
    assert provider.find("Users", 'externalId eq "id-bo"') == [str(person.pk)]

    user = provider.add_user("bo@example.com", externalId="id-bo")
    provider.set(user, 409, externalId="someone-else")

    assert (person_of(user), person_of(user).subject) == (person, "id-bo")


def test_a_new_user_with_a_deleted_ones_name_inherits_nothing(provider, ann, finance):
    provider.delete(ann)
    provider.send("GET", path_of(ann), status=404)

    new = provider.add_user("ann", externalId="another", emails=ann["emails"])

    assert (person_of(new).name, person_of(new).roles) == ("ann-2", [])
    provider.add_user("ann", 409)


def test_the_provider_does_not_enable_someone_whom_an_admin_disabled(provider, ann):
    actions.disable_person(person_of(ann), actor=OPERATOR)

    assert provider.set(ann, active=True)["active"] is False
    provider.set(ann, active=False)
    assert provider.set(ann, active=True)["active"] is False


@pytest.mark.parametrize("is_enabled_between", [False, True])
def test_an_admins_disabling_outlasts_an_earlier_deactivation(provider, ann, is_enabled_between):
    provider.set(ann, active=False)
    if is_enabled_between:
        actions.enable_person(person_of(ann), None, actor=OPERATOR)
    actions.disable_person(person_of(ann), actor=OPERATOR)

    assert provider.set(ann, active=True)["active"] is False


def test_a_request_sent_again_writes_no_event(provider, ann, finance):
    provider.set(ann, active=False)
    events = Event.objects.count()

    provider.set(ann, active=False)
    provider.patch(finance, {"op": "add", "path": "members", "value": [{"value": ann["id"]}]})

    assert Event.objects.count() == events


def test_the_doctor_names_what_is_wrong(provider, settings):
    provider.add_user("ann", externalId=None)
    provider.add_group("R&D")
    settings.SCIM_TOKEN = "short"

    warnings = " ".join(one.text for one in provisioning() if one.level == "warn")

    for words in "guess", "HTTPS", "sign on: ann.", "linked to it: reviewer.", "R&D":
        assert words in warnings
