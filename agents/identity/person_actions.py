"""Add and change people. Each action writes an event."""

import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core import signing
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from agents.identity import keys, slack_links
from agents.identity.lockout import end_lockout, lockouts
from agents.identity.names import checked_name, listed
from agents.models import Person, Role, ScimUser
from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls import policies, sweep
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.calls.review.judging import reconsider
from toolhub.calls.review.quorum import void_decisions
from toolhub.calls.status import WAITING
from toolhub.calls.transitions import record

LINK_LIFETIME = timedelta(minutes=15)
LONGEST_ID = 255

_LONGEST_ADDRESS = 254


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def first_password(person: Person | None = None) -> str | None:
    """Return a password for someone who is added or enabled, unless they are to sign on instead."""
    return new_password() if settings.PASSWORDS and not (person and person.issuer) else None


def find_person(name: str) -> Person:
    if person := name.isprintable() and Person.objects.filter(name__iexact=name.strip()).first():
        return person
    raise NotFound(f"There is nobody named {name!r}. `toolhub user list` shows who there is.")


def active_reviewers() -> list[Person]:
    return [person for person in Person.objects.filter(is_active=True) if person.may_decide]


def known_groups() -> set[str]:
    """Return every group that has at least one member."""
    return {group for groups in Person.objects.values_list("groups", flat=True) for group in groups}


def add_person(
    name: str,
    password: str | None,
    *,
    roles: Iterable[str],
    groups: Iterable[str] = (),
    email: str = "",
    external_id: str = "",
    actor: Actor,
) -> Person:
    """Add someone. Without a password they can come in only through the identity provider."""
    person = Person(name=checked_name("a person", name, longest=150))
    _set_password(person, password)
    _set_details(person, roles, groups, email)
    with transaction.atomic():
        policies.lock_installation()
        if Person.objects.filter(name__iexact=person.name).exists():
            raise Conflict(f"There is already someone named {person.name}.")
        person.save()
        log_change("person_added", person, actor, roles=person.roles, groups=person.groups)
        link_person(person, external_id, actor=actor)
    return person


def check_unclaimed(*texts: str, but: Person | None = None) -> None:
    """Refuse what someone else has as a name, a SCIM userName or a mail address.

    One human could otherwise have two accounts, and so two votes.
    """
    for text in filter(None, texts):
        holders = Person.objects.filter(
            Q(name__iexact=text) | Q(email__iexact=text) | Q(scim__user_name=text.lower())
        ).exclude(scim__is_deleted=True, is_active=False)
        if other := next((one for one in holders if one != but), None):
            raise Conflict(
                f"{other.name} already has the name or mail address {text}. If that is the same "
                f"person, an admin can run `toolhub user link {other.name} EXTERNAL_ID`."
            )


@transaction.atomic
def link_person(person: Person, external_id: str, *, actor: Actor) -> None:
    """Say which of the identity provider's users is this person. An empty id means none.

    Whoever has signed on as this person cannot do so again, and loses the sessions, tokens and link
    to Slack with which they could still decide.
    """
    external_id = external_id.strip()
    if len(external_id) > LONGEST_ID or not external_id.isprintable():
        raise Refusal(f"An id at the provider is up to {LONGEST_ID} printable characters.")
    policies.lock_installation()
    person.refresh_from_db(fields=["external_id", "issuer", "subject"])
    issuer = settings.OIDC_ISSUER if external_id else ""
    if external_id == person.external_id and person.issuer in ("", issuer):
        return
    others = Person.objects.exclude(pk=person.pk)
    if external_id and (other := others.filter(external_id=external_id).first()):
        raise Conflict(f"{other.name} is already linked to the id {external_id}.")
    ended = {}
    if person.subject:
        end_sessions(person)
        slack_links.unlink(person, actor=actor)
        ended = keys.end(person.keys.all())
    person.external_id, person.issuer, person.subject = external_id, issuer, ""
    person.save(update_fields=["external_id", "issuer", "subject"])
    kind = "person_linked" if external_id else "person_unlinked"
    log_change(kind, person, actor, external_id=external_id, issuer=issuer, **ended)


@transaction.atomic
def bind_subject(person: Person, subject: str, *, actor: Actor) -> None:
    """Record who a linked person turned out to be at their first sign-on."""
    person.issuer, person.subject = settings.OIDC_ISSUER, subject
    person.save(update_fields=["issuer", "subject"])
    log_change("person_signed_on", person, actor, issuer=person.issuer, subject=subject)


def end_sessions(person: Person) -> None:
    """Sign a person out everywhere, as part of an action that writes its own event."""
    Person.objects.filter(pk=person.pk).update(session_number=F("session_number") + 1)
    person.refresh_from_db(fields=["session_number"])


def change_person(
    person: Person, *, roles: Iterable[str], groups: Iterable[str], email: str, actor: Actor
) -> None:
    save_details(person, roles=roles, groups=groups, email=email, actor=actor)
    recount_approvals(person, actor=actor)


def save_details(
    person: Person, *, roles: Iterable[str], groups: Iterable[str], email: str, actor: Actor
) -> None:
    """Do the part of `change_person` that a transaction may hold. `recount_approvals` follows."""
    before = {name: getattr(person, name) for name in ("roles", "groups", "email")}
    _set_details(person, roles, groups, email)
    changed = [name for name in before if getattr(person, name) != before[name]]
    # The record cannot be erased, so it does not hold the address itself.
    mail = {"email_changed": True} if "email" in changed else {}
    with transaction.atomic():
        if "roles" in changed and Role.ADMIN not in person.roles:
            _keep_an_admin(person, actor)
        # Only the changed fields are saved, so that someone else's change to another one stands.
        person.save(update_fields=changed)
        person.refresh_from_db(fields=list(before))
        log_change(
            "person_changed", person, actor, roles=person.roles, groups=person.groups, **mail
        )


def recount_approvals(person: Person, *, actor: Actor) -> None:
    recount(_voted_on(person), "reviewer_changed", actor=actor)


def recount(calls: QuerySet[Call], kind: str, *, actor: Actor) -> None:
    """Count the approvals of these waiting calls again, now that who may give them has changed."""
    ids = list(calls.values_list("id", flat=True))
    for start in range(0, len(ids), sweep.BATCH):
        batch = calls.filter(id__in=ids[start : start + sweep.BATCH])
        sweep.for_each(batch, lambda call: reconsider(call, kind, actor=actor))


def reset_password(person: Person, password: str, *, actor: Actor) -> None:
    """Set a new password, and end the person's sign-ins and any lock-out."""
    if not settings.PASSWORDS:
        raise Conflict("Passwords are off. `toolhub user sign-in-link NAME` lets someone in once.")
    _set_password(person, password)
    with transaction.atomic():
        person.save(update_fields=["password"])
        end_lockout(person)
        log_change("password_changed" if actor == person.actor else "password_reset", person, actor)


@transaction.atomic
def unlock_person(person: Person, *, actor: Actor) -> None:
    """End a lock-out at every address. The password and any sign-ins stay as they are."""
    if not lockouts([person]):
        raise Conflict(f"{person.name} is not locked out.")
    end_lockout(person)
    log_change("person_unlocked", person, actor)


@transaction.atomic
def issue_sign_in_link(person: Person, *, actor: Actor) -> str:
    """Return the secret of a link that signs a person in once, in place of a password."""
    if not person.has_access:
        raise Conflict(f"{person.name} is disabled or has no role.")
    log_change("sign_in_link_issued", person, actor)
    return signing.dumps([person.pk, sign_in_state(person)], salt="sign-in link")


def person_with_link(secret: str) -> Person | None:
    try:
        number, state = signing.loads(secret, salt="sign-in link", max_age=LINK_LIFETIME)
    except signing.BadSignature:
        return None
    person = Person.objects.filter(pk=number).first()
    return person if person and person.has_access and sign_in_state(person) == state else None


def sign_in_state(person: Person) -> str:
    """Return a value that changes when the person signs in, or is signed out everywhere."""
    return keyed_hash("sign-in", [person.get_session_auth_hash(), str(person.last_login)])


@transaction.atomic
def issue_token(person: Person, *, lifetime: timedelta | None = None, actor: Actor) -> str:
    if not person.is_active:
        raise Conflict(f"{person.name} is disabled.")
    secret, key = keys.issue(person, lifetime)
    log_change("token_issued", person, actor, **keys.details(key))
    return secret


@transaction.atomic
def expire_token(
    person: Person, hint: str, *, after: timedelta | None = None, actor: Actor
) -> None:
    log_change("token_revoked", person, actor, **keys.end_one(person, hint, after))


def disable_person(person: Person, *, actor: Actor) -> None:
    """End a person's sign-ins, tokens and grants, and their approvals of unstarted calls."""
    person.is_active = False
    person.set_unusable_password()  # Sessions are tied to the password's hash.
    with transaction.atomic():
        _keep_an_admin(person, actor)
        person.save(update_fields=["is_active", "password"])
        if actor.kind != "system":  # The identity provider may undo only its own deactivation.
            ScimUser.objects.filter(person=person).update(is_deactivated=False)
        grants = list(person.grants.filter(revoked_at=None).values_list("id", flat=True))
        person.grants.filter(id__in=grants).update(revoked_at=timezone.now())
        slack_links.unlink(person, actor=actor)
        log_change("person_disabled", person, actor, grants=grants, **keys.end(person.keys.all()))

    def withdraw(call: Call) -> None:
        record(call, "vote_lapsed", actor=actor, data={"lapsed": void_decisions(call, of=person)})
        reconsider(call, "approval_lapsed", actor=actor)

    while sweep.for_each(_voted_on(person), withdraw):
        pass


def _keep_an_admin(leaving: Person, actor: Actor) -> None:
    """Refuse to let a person remove the last admin. A command may, as it can add another."""
    if actor.kind != "person":
        return
    policies.lock_installation()  # Else two admins could remove each other at once.
    if [one for one in Person.objects.filter(is_active=True) if one.is_admin] == [leaving]:
        raise Conflict(f"{leaving.name} is the last admin. Make someone else an admin first.")


def _voted_on(person: Person) -> QuerySet[Call]:
    standing = person.decisions.filter(lapsed=False, call=OuterRef("id"))
    return Call.objects.filter(Exists(standing), status__in=WAITING)


def enable_person(person: Person, password: str | None, *, actor: Actor) -> None:
    if person.is_active:
        raise Conflict(f"{person.name} is not disabled.")
    person.is_active = True
    _set_password(person, password)
    with transaction.atomic():
        person.save(update_fields=["is_active", "password"])
        end_lockout(person)
        log_change("person_enabled", person, actor)


def _set_details(person: Person, roles: Iterable[str], groups: Iterable[str], email: str) -> None:
    person.roles = sorted(listed(role.lower() for role in roles))
    # The identity provider may know of someone before giving them a role, or take them all away.
    needs_role = person.has_usable_password() and not (
        person.external_id or hasattr(person, "scim")
    )
    if (needs_role and not person.roles) or not set(person.roles) <= set(Role.values):
        given = f"{', '.join(person.roles)} is not that" if person.roles else "give one"
        raise Refusal(f"A role is reviewer, auditor or admin; {given}.")
    person.groups = sorted(checked_name("a group", one) for one in listed(map(str.lower, groups)))
    person.email = email.strip()
    if len(person.email) > _LONGEST_ADDRESS:
        raise Refusal(f"A mail address has at most {_LONGEST_ADDRESS} characters.")
    try:
        if person.email:
            validate_email(person.email)
    except ValidationError:
        raise Refusal(f"{email!r} is not a mail address.") from None


def _set_password(person: Person, password: str | None) -> None:
    if password is None:
        person.set_unusable_password()
        return
    try:
        validate_password(password, person)
    except ValidationError as error:
        raise Refusal(" ".join(error.messages)) from None
    person.set_password(password)


def log_change(kind: str, person: Person, actor: Actor, **data: object) -> None:
    log(CONFIGURATION, kind, actor=actor, person=person.name, **data)
