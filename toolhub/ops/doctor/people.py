"""Check that there are people to decide calls, and how they get in."""

from django.conf import settings

from agents.identity import factors
from agents.identity.agent_actions import team_names, team_warning
from agents.identity.person_actions import active_reviewers
from agents.models import Person, ScimGroup, ScimUser
from approvals import reviewer_shortages
from approvals.notifications import destinations
from toolhub.calls import policies
from toolhub.calls.refusals import Refusal
from toolhub.display import counted, listed
from toolhub.ops.doctor.findings import Findings, failure, ok, warning

_SHORTEST_TOKEN = 32


def reviewers() -> Findings:
    count = sum(person.may_decide for person in Person.objects.filter(is_active=True))
    if not count:
        yield failure("Nobody can decide a call.", "Run `toolhub user add NAME --role reviewer`.")
    elif stuck := reviewer_shortages.count_stuck():
        yield warning(
            f"There are too few for {counted(stuck, 'pending call')}.", "See /stuck, and add some."
        )
    for shortage in reviewer_shortages.understaffed(policies.in_force().policy):
        yield warning(f"The policy, {shortage}.", "Add reviewers, or ask for fewer approvals.")
    yield ok(f"{counted(count, 'reviewer')} can decide.")


def teams() -> Findings:
    names = team_names()
    served = {one.group for one in destinations.in_use() if not one.is_webhook}
    for team in names:
        if fault := team_warning(team):
            yield warning(fault, f"Run `toolhub user change NAME --group {team}`.")
        if served and team not in served:
            yield warning(
                f"Nobody is notified of calls that ask the team {team}.",
                "Add a destination for that group at /notifications.",
            )
    yield ok(f"{counted(len(names), 'team')}.")


def sign_on() -> Findings:
    if not settings.OIDC_ISSUER:
        yield ok("It is off.")
        return
    from agents.identity import oidc

    try:
        oidc.discover()
    except Refusal as refusal:
        yield (warning if settings.PASSWORDS else failure)(
            f"The provider at {settings.OIDC_ISSUER} cannot be used: {refusal.__cause__}.",
            "Check TOOLHUB_OIDC_ISSUER, and that this machine can reach it.",
        )
    if not settings.PUBLIC_URL:
        yield warning("The provider must know Toolhub's address.", "Set TOOLHUB_URL.")
    linked = Person.objects.filter(is_active=True).exclude(issuer="").order_by("name")
    if moved := [one.name for one in linked if one.issuer != settings.OIDC_ISSUER]:
        yield warning(
            f"These are linked to another provider: {listed(moved)}.",
            "Run `toolhub user link NAME ID` for each.",
        )
    if settings.PASSWORDS and (both := [one.name for one in linked if one.has_usable_password()]):
        yield warning(
            f"These could still use a password after leaving the provider: {listed(both)}.",
            "Set TOOLHUB_PASSWORDS=off.",
        )
    yield ok(f"The provider answers. It must redirect to {settings.PUBLIC_URL}/login/sso/callback.")


def second_factors() -> Findings:
    enrolled = factors.enrolled()
    people = Person.objects.filter(is_active=True).order_by("name")
    if late := [one.name for one in people if one.needs_factor and one.pk not in enrolled]:
        yield warning(
            f"These must use one, and have none yet: {listed(late)}.", "Ask them to sign in."
        )
    reviewers = [one for one in active_reviewers() if one.pk not in enrolled and not one.subject]
    for rule in policies.in_force().policy.enforced:
        asked = {*rule.reviewers, *rule.escalate_to} if rule.reviewers else set()
        unable = [one.name for one in reviewers if not asked or asked & set(one.groups)]
        if rule.confirm_within and unable:
            yield warning(
                f"The rule {rule.name} demands a confirmation that these cannot give yet: "
                f"{listed(sorted(unable))}.",
                "Ask them to add a second factor under Your account.",
            )
    yield ok(f"{sum(one.pk in enrolled for one in people)} of {len(people)} people have one.")


def provisioning() -> Findings:
    if not settings.SCIM_TOKEN:
        yield ok("It is off.")
        return
    if len(settings.SCIM_TOKEN) < _SHORTEST_TOKEN:
        yield warning(
            "TOOLHUB_SCIM_TOKEN is short enough to guess, and it can make anyone an admin.",
            "Make one with `openssl rand -hex 32`.",
        )
    if not settings.PUBLIC_URL.startswith("https:"):
        yield warning("Providers send SCIM requests only over HTTPS.", "Set TOOLHUB_URL.")
    people = Person.objects.filter(is_active=True, external_id="").order_by("name")
    if nameless := people.filter(scim__is_deleted=False).values_list("name", flat=True):
        yield warning(
            f"These came without an externalId, so they cannot sign on: {listed(nameless)}.",
            "Have the provider send its id for each user as externalId.",
        )
    if local := people.filter(scim=None).values_list("name", flat=True):
        yield warning(
            f"The provider cannot deactivate these, who are not linked to it: {listed(local)}.",
            "Run `toolhub user link NAME ID` for each.",
        )
    groups = ScimGroup.objects.order_by("display_name")
    if unnamed := [str(one) for one in groups if one.name == one.spare_name]:
        yield warning(
            f"These groups have names that a rule cannot use: {listed(map(ascii, unnamed))}.",
            "Rename them at the provider.",
        )
    users = ScimUser.objects.filter(is_deleted=False).count()
    yield ok(f"The provider has sent {users} of its users and {len(groups)} of its groups.")
