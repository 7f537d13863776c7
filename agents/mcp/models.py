from django.db import models

from toolhub.calls.models import Call


class Ticket(models.Model):
    """The latest call that one request made over MCP, and when its outcome was handed over."""

    fingerprint = models.CharField(max_length=64, primary_key=True)
    call = models.ForeignKey(Call, models.PROTECT, related_name="+")
    collected_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.call_id)
