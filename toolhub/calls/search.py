"""Finding calls: the filters and the paging that the API and the history page share."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import django_filters
from django import forms
from django.db.models import Exists, OuterRef, QuerySet

from toolhub.calls.models import Call, Kind, Payload
from toolhub.calls.status import Status
from toolhub.tools import jsontext

PAGE_SIZE = 50
MAX_PAGE_SIZE = 200

_SEARCHED = (Kind.ARGUMENTS, Kind.REASON, Kind.CONTEXT, Kind.COMMENT, Kind.RESULT, Kind.ERROR)


class StatusesField(forms.CharField):
    """One or more statuses, separated by commas, in any letter case."""

    def clean(self, value: Any) -> list[str]:
        words = [word.strip().lower() for word in super().clean(value).split(",")]
        statuses = [word.replace(" ", "_").replace("-", "_") for word in words if word]
        if not set(statuses) <= set(Status.values):
            raise forms.ValidationError(f"must be one or more of {', '.join(Status.values)}")
        return statuses


class StatusesFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = StatusesField


class CallFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = StatusesFilter(lookup_expr="in")
    tool = django_filters.CharFilter(max_length=64)
    agent = django_filters.CharFilter(field_name="agent__name", lookup_expr="iexact", max_length=64)
    q = django_filters.CharFilter(method="search", max_length=200)
    cursor = django_filters.UUIDFilter(field_name="id", lookup_expr="lt")

    def search(self, calls: QuerySet[Call], _name: str, text: str) -> QuerySet[Call]:
        as_stored = jsontext.dumps(text)[1:-1]
        mentions = Payload.objects.filter(
            call=OuterRef("id"), kind__in=_SEARCHED, text__icontains=as_stored
        )
        found = calls.filter(Exists(mentions))
        with suppress(ValueError):
            found |= calls.filter(id=UUID(text))
        return found


@dataclass(frozen=True)
class Page:
    calls: list[Call]
    cursor: UUID | None
    """The `cursor` filter of the next page, if there is one."""


def newest_first(calls: QuerySet[Call], size: int = PAGE_SIZE) -> Page:
    found = list(calls.select_related("agent").order_by("-id")[: size + 1])
    return Page(found[:size], found[size - 1].id if len(found) > size else None)
