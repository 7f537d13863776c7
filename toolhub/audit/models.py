import json
from functools import cached_property
from typing import Any

from django.db import models


class Event(models.Model):
    """One entry of the record. The database refuses to change or delete it.

    `body` is the exact text that `hash` covers. The other columns repeat parts of it for search.
    """

    chain = models.CharField(max_length=64)
    seq = models.PositiveIntegerField()
    kind = models.CharField(max_length=40)
    actor = models.CharField(max_length=200)
    at = models.DateTimeField()
    body = models.TextField()
    hash = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="event_place")]

    def __str__(self) -> str:
        return f"{self.chain} #{self.seq} {self.kind}"

    @cached_property
    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(self.body)["data"]
        return data


class Chain(models.Model):
    """The end of a chain that belongs to no call. A call's row holds the end of its own."""

    name = models.CharField(max_length=64, primary_key=True)
    length = models.PositiveIntegerField(default=0)
    head = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return self.name
