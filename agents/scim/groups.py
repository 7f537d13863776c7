"""Show groups as SCIM groups, and put people into them and take them out as the provider asks.

Membership is stored only on each person, so SCIM, sign-on and the pages always agree about it.
"""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from scim2_models import Meta

from agents.identity import person_actions as actions
from agents.identity.names import group_name, roles_for
from agents.models import Person, ScimGroup
from agents.scim import users
from agents.scim.resources import SCIM, Group, attributes_of, changes, merged
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls import policies
from toolhub.calls.refusals import Conflict, NotFound, Refusal

MODEL, PATH = Group, "Groups"

_LONGEST_NAME = 256


def rows() -> QuerySet[ScimGroup]:
    return ScimGroup.objects.order_by("created_at", "id")


def find(id: str) -> ScimGroup:
    if group := rows().filter(having("id", id)).first():
        return group
    raise NotFound("There is no group with this id.")


def having(attribute: str, value: str) -> Q:
    """Return a condition that at least those groups meet whose attribute has this value."""
    match attribute:
        case "id":
            with suppress(ValueError):
                return Q(pk=UUID(value))
            return Q(pk__in=[])
        case "externalid":
            return Q(attributes__externalId__iexact=value)
        case "displayname":
            return Q(display_name=value.strip().lower())
    return Q()


def resource_of(group: ScimGroup, base: str, *, members: bool = True) -> Group:
    ids = _members(group) if members else []
    listed = [{"value": str(one), "$ref": f"{base}/Users/{one}"} for one in ids]
    resource = Group.model_validate({**group.attributes, "members": listed})
    resource.id = str(group.pk)
    resource.meta = Meta(
        resource_type="Group",
        created=group.created_at,
        last_modified=group.updated_at,
        location=f"{base}/Groups/{group.pk}",
    )
    return resource


def create(resource: Group) -> ScimGroup:
    """Add a group. Anyone who is already in a group of that name stays in it."""
    joining, group = _people(_ids(resource)), ScimGroup()
    with transaction.atomic():
        policies.lock_installation()
        _save(group, attributes_of(resource))
        log(CONFIGURATION, "group_provisioned", actor=SCIM, group=group.name)
    for person in joining:
        _set_membership(person, group, is_member=True)
    return group


def update(group: ScimGroup, before: Group, after: Group) -> None:
    had, wanted = _ids(before), _ids(after)
    joining, leaving = _people(wanted - had), _people(had - wanted)
    _move_members(group)
    if changed := changes(before, after):
        _move_members(_change(group, changed))
    for person in leaving:
        _set_membership(person, group, is_member=False)
    for person in joining:
        _set_membership(person, group, is_member=True)


replace = update


def delete(group: ScimGroup) -> None:
    for person in _members(group):
        _set_membership(person, group, is_member=False)
    with transaction.atomic():
        log(CONFIGURATION, "group_deprovisioned", actor=SCIM, group=group.name)
        group.delete()


@transaction.atomic
def _change(group: ScimGroup, changed: dict[str, Any]) -> ScimGroup:
    policies.lock_installation()
    group = find(str(group.pk))
    if group.earlier_name:
        raise Conflict(f"The group {group} is being renamed. Try again shortly.")
    group.earlier_name = group.name
    _save(group, changed)
    log(CONFIGURATION, "group_provisioned", actor=SCIM, group=group.name, was=group.earlier_name)
    return group


def _move_members(group: ScimGroup) -> None:
    """Give a changed group's members its new name and roles, or finish doing so after a crash."""
    if group.earlier_name:
        for person in _members(group):
            _set_membership(person, group, is_member=None)
        rows().filter(pk=group.pk, updated_at=group.updated_at).update(earlier_name="")


def _save(group: ScimGroup, changed: dict[str, Any]) -> None:
    group.attributes = merged(group.attributes, changed)
    shown, external_id = group.attributes["displayName"], group.attributes.get("externalId", "")
    group.display_name = shown.strip().lower()
    if not group.display_name or max(len(group.display_name), len(external_id)) > _LONGEST_NAME:
        raise Refusal(f"A displayName or externalId has from 1 to {_LONGEST_NAME} characters.")
    is_mapped = external_id.lower() in (theirs.lower() for _, theirs in settings.OIDC_GROUPS)
    group.name = group_name(external_id if is_mapped else shown) or group.spare_name
    alike = Q(name=group.name) | Q(earlier_name=group.name) | Q(display_name=group.display_name)
    if other := rows().filter(alike).exclude(pk=group.pk).first():
        raise Conflict(f"The group {other} already has this name here.")
    group.save()


def _set_membership(id: int, group: ScimGroup, *, is_member: bool | None) -> None:
    """Put a person in the group, take them out, or with None leave that as it is.

    Each person has a transaction of their own, so that a large group holds up no call.
    """
    with transaction.atomic():
        policies.lock_installation()
        person, group = Person.objects.get(pk=id), find(str(group.pk))
        groups = {*person.groups} - {group.name, group.earlier_name}
        if is_member or (is_member is None and groups != {*person.groups}):
            groups.add(group.name)
        roles = _roles_of(groups) if settings.OIDC_ROLES else person.roles
        if (roles, sorted(groups)) == (person.roles, person.groups):
            return
        actions.save_details(person, roles=roles, groups=groups, email=person.email, actor=SCIM)
    actions.recount_approvals(person, actor=SCIM)


def _roles_of(groups: set[str]) -> list[str]:
    """Return the roles that these groups give, by their names here or at the provider."""
    described = ScimGroup.objects.filter(name__in=groups).values_list("attributes", flat=True)
    return roles_for([*groups, *(text for one in described for text in one.values())])


def _members(group: ScimGroup) -> list[int]:
    # SQLite cannot look inside a JSON list, so the list's text is searched.
    earlier = group.earlier_name or group.name
    found = Q(groups__icontains=f'"{group.name}"') | Q(groups__icontains=f'"{earlier}"')
    return list(users.rows().filter(found).values_list("id", flat=True))


def _ids(resource: Group) -> set[str]:
    return {member.value or "" for member in resource.members or []}


def _people(ids: set[str]) -> list[int]:
    known = set(map(str, users.rows().values_list("id", flat=True))) if ids else set()
    if unknown := ids - known:
        raise Refusal(f"The member {min(unknown)[:64]!r} is not the id of a user.")
    return sorted(map(int, ids))
