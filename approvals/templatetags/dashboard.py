from datetime import UTC, datetime

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.dashboard import marks
from toolhub.calls import quorum
from toolhub.calls.models import Call

register = template.Library()


@register.filter
def visible(text: object) -> SafeString:
    """Use this for every text that an agent, a tool or a person wrote."""
    return marks.visible(str(text))


@register.filter
def visible_lines(text: object) -> SafeString:
    """For text such as a traceback, whose indentation and line breaks need no pointing out."""
    return format_html("{}", marks.escaped_json(str(text)))


@register.filter
def shortened(text: str, length: int) -> str:
    """Unlike `truncatechars`, this counts combining characters and leaves the text as it is."""
    return marks.shortened(text, length)


@register.filter
def has_no_approval(call: Call) -> bool:
    return not quorum.approvers(call)


@register.simple_tag
def moment(at: datetime, style: str = "exact") -> SafeString:
    """A time in UTC, which the page's script puts into the viewer's zone, or makes `relative`."""
    at = at.astimezone(UTC)
    return format_html(
        '<time datetime="{}" data-style="{}">{}</time>',
        at.isoformat(timespec="milliseconds"),
        style,
        at.strftime("%Y-%m-%d %H:%M:%S UTC"),
    )


@register.simple_tag
def badge(call: Call) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', call.status, call.get_status_display())
