"""Django's admin, as a window on the tables. Changes go through the audited actions instead."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from agents.models import Agent, Person
from toolhub.audit.models import Event
from toolhub.calls.models import (
    Call,
    Decision,
    Registration,
    ToolVersion,
    Worker,
)

_COLUMNS = {
    Agent: ["name", "allow", "is_active", "created_at"],
    Person: ["name", "email", "roles", "groups", "is_active", "last_login"],
    Call: ["id", "tool", "agent", "status", "created_at"],
    Decision: ["call", "decision", "reviewer", "lapsed", "created_at"],
    Event: ["chain", "seq", "kind", "actor", "at"],
    Registration: ["name", "version"],
    ToolVersion: ["name", "digest", "created_at"],
    Worker: ["name", "concurrency", "alive_until"],
}
_HIDDEN = {"password", "salt", "fingerprint", "tool_key", "behalf"}


class ReadOnly(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    show_full_result_count = False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [field.name for field in self.model._meta.fields if field.name not in _HIDDEN]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


site = admin.AdminSite()
site.site_header = site.site_title = "Toolhub tables (read-only)"
for model, columns in _COLUMNS.items():
    site.register(model, ReadOnly, list_display=columns)
