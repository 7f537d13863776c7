"""Store agents, people and their keys."""

from fnmatch import fnmatchcase
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from toolhub.audit.actors import Actor

DASHBOARD = "dashboard"
"""Admins try calls in the name of this agent, which has no key."""


class Agent(models.Model):
    """An agent is a program that submits calls. It can never decide one."""

    name = models.CharField(max_length=64)
    allow = models.JSONField(default=list)
    owner = models.ForeignKey("Person", models.PROTECT, null=True, related_name="agents")
    team = models.CharField(max_length=64, blank=True, default="", db_default="")  # A group.
    hold_seconds = models.PositiveIntegerField(default=3)  # How long /mcp holds a reply.
    runs_tools = models.BooleanField(default=False, db_default=False)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    is_authenticated = True

    class Meta:
        constraints = [models.UniqueConstraint(Lower("name"), name="agent_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> Actor:
        return Actor("agent", self.name)

    @property
    def is_dashboard(self) -> bool:
        return self.name == DASHBOARD

    def may_call(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.allow)


class Role(models.TextChoices):
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    ADMIN = "admin"


class People(BaseUserManager["Person"]):
    def get_by_natural_key(self, username: str | None) -> "Person":
        return self.get(name__iexact=(username or "").strip())


class Person(AbstractBaseUser):
    """A person signs in. Only a reviewer decides. `identity.access` says who sees what."""

    name = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    groups = models.JSONField(default=list, blank=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    # The identity provider's id for the person, from SCIM, an admin or their first sign-on.
    external_id = models.CharField(max_length=255, default="", db_default="")
    # Who they are at each sign-on after the first.
    issuer = models.CharField(max_length=255, default="", db_default="")
    subject = models.CharField(max_length=255, default="", db_default="")
    has_provider_groups = models.BooleanField(default=False, db_default=False)
    must_use_factor = models.BooleanField(default=False, db_default=False)
    # Raising this ends all of the person's sessions.
    session_number = models.PositiveIntegerField(default=0, db_default=0)

    slack_id = models.CharField(max_length=32, default="", db_default="")

    objects = People()

    USERNAME_FIELD = "name"

    class Meta:
        verbose_name_plural = "people"
        constraints = [
            models.UniqueConstraint(Lower("name"), name="person_name"),
            models.UniqueConstraint(
                fields=["external_id"], condition=~Q(external_id=""), name="person_external_id"
            ),
            models.UniqueConstraint(
                fields=["issuer", "subject"], condition=~Q(subject=""), name="person_subject"
            ),
            models.UniqueConstraint(
                fields=["slack_id"], condition=~Q(slack_id=""), name="person_slack_id"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> Actor:
        return Actor("person", self.name)

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}{self.session_number or ''}"

    @property
    def has_access(self) -> bool:
        return self.is_active and bool(self.roles)

    @property
    def needs_factor(self) -> bool:
        return self.must_use_factor or bool(settings.FACTOR_REQUIRED)

    @property
    def may_decide(self) -> bool:
        return self.is_active and Role.REVIEWER in self.roles

    @property
    def is_admin(self) -> bool:
        return self.is_active and Role.ADMIN in self.roles

    # Django's admin asks these. Admins may look, and nobody may change.

    @property
    def is_staff(self) -> bool:
        return self.is_admin

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_admin and perm.partition(".")[2].startswith("view_")

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_admin


class Key(models.Model):
    """A key authenticates an agent or a person. Only its hash is kept."""

    hash = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="keys")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="keys")
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    # These let a request with an `Idempotency-Key` be answered again. See `api/key_requests.py`.
    request_hash = models.CharField(max_length=64, default="", db_default="")
    sealed = models.TextField(default="", db_default="")

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(agent=None, person__isnull=False) | Q(person=None, agent__isnull=False),
                name="key_has_one_owner",
            )
        ]

    def __str__(self) -> str:
        return f"{self.hint}…"

    @property
    def is_live(self) -> bool:
        return self.expires_at is None or self.expires_at > timezone.now()


class ScimUser(models.Model):
    """This is what the identity provider has said about a person over SCIM."""

    person = models.OneToOneField(Person, models.PROTECT, primary_key=True, related_name="scim")
    user_name = models.CharField(max_length=255, db_index=True)  # In lower case.
    attributes = models.JSONField(default=dict)
    is_deactivated = models.BooleanField(default=False)  # By the provider, and not by an admin.
    is_deleted = models.BooleanField(default=False)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.user_name


class ScimGroup(models.Model):
    """This ties one of the identity provider's groups to the group `name` in Toolhub."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    name = models.CharField(max_length=64, unique=True)
    earlier_name = models.CharField(max_length=64, default="")  # While members are being moved.
    display_name = models.CharField(max_length=256, unique=True)  # In lower case.
    attributes = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return str(self.attributes["displayName"])

    @property
    def spare_name(self) -> str:
        """Return the name that the group has if the provider's cannot be used."""
        return f"group-{self.pk}"


Caller = Agent | Person
