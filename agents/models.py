from fnmatch import fnmatchcase

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from toolhub.audit.actors import Actor

DASHBOARD = "dashboard"
"""The agent in whose name admins try calls. It has no key."""


class Agent(models.Model):
    """A program that submits calls. It can never decide one."""

    name = models.CharField(max_length=64)
    allow = models.JSONField(default=list)
    owner = models.ForeignKey("Person", models.PROTECT, null=True, related_name="agents")
    hold_seconds = models.PositiveIntegerField(default=3)  # How long /mcp holds a reply.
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
    """Someone who signs in. Every role reads every call; only a reviewer decides."""

    name = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    groups = models.JSONField(default=list, blank=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = People()

    USERNAME_FIELD = "name"

    class Meta:
        verbose_name_plural = "people"
        constraints = [models.UniqueConstraint(Lower("name"), name="person_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> Actor:
        return Actor("person", self.name)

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
    """An agent's key or a person's token. Only its hash is kept."""

    hash = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="keys")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="keys")
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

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


Caller = Agent | Person
