"""Find or add the person whom an identity provider vouches for, and follow what it says of them."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from agents.identity import person_actions as actions
from agents.identity.names import group_name, roles_for, spelt_as_name
from agents.models import Person
from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.refusals import Conflict, Forbidden

SIGN_ON = Actor("system", "sign-on")

Claims = dict[str, Any]


def person_for(claims: Claims) -> Person:
    """Return the person who may now be signed in, with their groups and roles up to date."""
    ids = _ids(claims)
    with transaction.atomic():
        policies.lock_installation()
        person = _find(claims["sub"], ids) or _add(claims, ids[0])
        if not person.is_active:
            raise Forbidden("Your account in Toolhub is disabled. Ask an admin to enable it.")
        if not person.subject:
            actions.bind_subject(person, claims["sub"], actor=SIGN_ON)
    _update_from(person, claims)
    if not person.has_access:
        raise _no_role()
    return person


def _ids(claims: Claims) -> list[str]:
    """Return the ids by which SCIM or an admin may know the user. Entra ID shows them no `sub`."""
    ids = [claims[name] for name in ("oid", "sub") if name in claims]
    for one in ids:
        if (
            not (isinstance(one, str) and one.strip() and one.isprintable())
            or one[actions.LONGEST_ID :]
        ):
            raise Forbidden("The identity provider sent an id for you that is not valid.")
    return ids


def _find(subject: str, ids: list[str]) -> Person | None:
    if person := Person.objects.filter(issuer=settings.OIDC_ISSUER, subject=subject).first():
        return person
    expected = Person.objects.filter(subject="", issuer__in=["", settings.OIDC_ISSUER])
    return expected.filter(external_id__in=ids).order_by("id").first()


def _add(claims: Claims, external_id: str) -> Person:
    if settings.OIDC_ROLES and not roles_for(_groups(claims, None) or []):
        raise _no_role()
    given, email = _text(claims, "preferred_username"), _address(claims)
    names = (given, email, f"user-{external_id}")
    name = next(filter(None, map(spelt_as_name, names)))
    try:
        actions.check_unclaimed(name, given, email)
        return actions.add_person(
            name, None, roles=[], email=email, external_id=external_id, actor=SIGN_ON
        )
    except Conflict:
        raise Conflict(
            "Someone in Toolhub already has your name, mail address or id. If that is you, ask an "
            f"admin to link that person to your id at the identity provider, which is {external_id}"
        ) from None


def _update_from(person: Person, claims: Claims) -> None:
    """Give the person the groups, roles and mail address that the provider states."""
    now = {"roles": person.roles, "groups": person.groups, "email": person.email}
    said = dict(now)
    if (groups := _groups(claims, person)) is not None:
        said["groups"] = sorted({name for one in groups if (name := group_name(one))})
        if settings.OIDC_ROLES:
            said["roles"] = roles_for(groups)
    with suppress(Conflict):  # They keep their address, rather than take someone else's.
        actions.check_unclaimed(email := _address(claims), but=person)
        said["email"] = email or person.email
    if said != now:
        actions.change_person(person, **said, actor=SIGN_ON)
    if groups is not None and person.has_provider_groups != bool(groups):
        Person.objects.filter(pk=person.pk).update(has_provider_groups=bool(groups))


def _groups(claims: Claims, person: Person | None) -> list[str] | None:
    """Return the user's groups, or None if these are for SCIM or an admin to give."""
    if (groups := claims.get("groups")) is not None:
        listed = groups if isinstance(groups, list) else [groups]
        return [one for one in listed if isinstance(one, str)]
    # Providers leave the claim out for someone who is in no group, and also if they never send it.
    is_expected = settings.OIDC_ROLES and not settings.SCIM_TOKEN
    if not (is_expected or (person and person.has_provider_groups)):
        return None
    if claims.get("hasgroups") or "groups" in (claims.get("_claim_names") or ()):
        raise Forbidden(
            "You are in too many groups for the identity provider to list them. Ask its admin to "
            "send only the groups that are assigned to Toolhub."
        )
    return []


def _address(claims: Claims) -> str:
    try:
        validate_email(email := _text(claims, "email"))
    except ValidationError:
        return ""
    return email


def _text(claims: Claims, name: str) -> str:
    text = value.strip() if isinstance(value := claims.get(name), str) else ""
    return text if text.isprintable() else ""


def _no_role() -> Forbidden:
    remedy = "to put you in a group that gives one" if settings.OIDC_ROLES else "to give you one"
    return Forbidden(f"You have no role in Toolhub. Ask an admin {remedy}, then sign in again.")
