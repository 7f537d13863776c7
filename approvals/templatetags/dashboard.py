"""Provide the filters and tags that many pages use, for text, times, statuses and live parts."""

import re
from datetime import UTC, datetime
from typing import Any

from django import template
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from agents.identity import sessions
from agents.models import Person
from approvals.dashboard.components import escaping, values
from approvals.dashboard.components.time_zone import time_element, zone_of
from approvals.dashboard.components.versions import version_of
from approvals.dashboard.overview import charts
from approvals.eligibility import unconfirmed
from approvals.invisible_characters import escaped_json
from toolhub import display
from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call
from toolhub.calls.review import quorum
from toolhub.calls.review.decision_channels import Channel
from toolhub.history import erasure

register = template.Library()

register.filter(escaping.visible_code)
register.filter(values.as_fields)
register.filter(charts.duration)
register.filter(display.shortened)  # Unlike `truncatechars`, it counts combining characters.
register.filter("damage", damaged_payloads.described)
register.filter("erasure_warnings", erasure.warnings_for)

_UNTIL = re.compile(r"(?<=may go on until )([0-9-]{10} [0-9:]{8}) UTC")
_CHAIN = re.compile(r"\b(call|run):([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
_CSRF_TOKEN = re.compile(r'name="csrfmiddlewaretoken" value="\w+"')


@register.filter
def visible(text: object) -> SafeString:
    """Escape and mark text. Use this for all that an agent, a tool or a person wrote."""
    return escaping.visible(str(text))


@register.filter
def visible_lines(text: object) -> SafeString:
    """Escape text such as a traceback, without marking its indentation and line breaks."""
    return format_html("{}", escaped_json(str(text)))


@register.filter
def visible_names(names: list[str]) -> SafeString:
    return format_html_join(", ", "<bdi>{}</bdi>", ((visible(name),) for name in names))


@register.filter
def has_no_approval(call: Call) -> bool:
    return not quorum.approvers(call)


@register.simple_tag(takes_context=True)
def moment(context: template.Context, at: datetime, style: str = "exact") -> SafeString:
    request = getattr(context, "request", None)
    return time_element(at, style, zone_of(request) if request else UTC)


@register.simple_tag(takes_context=True)
def with_local_time(context: template.Context, message: str) -> SafeString:
    """Show a message for the model, with its deadline in the viewer's time zone."""

    def local(found: re.Match[str]) -> str:
        try:
            return moment(context, datetime.fromisoformat(f"{found[1]}Z"))
        except (ValueError, OverflowError):  # A tool's error may quote anything.
            return found[0]

    return mark_safe(_UNTIL.sub(local, escaping.visible(message)))


@register.simple_tag
def badge(call: Call) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', call.status, call.get_status_display())


@register.inclusion_tag("dashboard/overview/bar.html")
def bar(parts: dict[str, charts.Part], whole: int) -> dict[str, Any]:
    return {"pieces": charts.stacked(list(parts.values()), whole)}


@register.filter
def needs_confirmation(call: Call, request: HttpRequest) -> bool:
    assert isinstance(request.user, Person)
    return bool(unconfirmed(call, request.user, sessions.via(request, Channel.PAGE)))


@register.filter
def with_links(text: str) -> SafeString:
    """Link each call or run that the text names to its page."""
    # The pattern lets through only hexadecimal digits and dashes, into text that is escaped.
    return mark_safe(_CHAIN.sub(r'<a href="/\1s/\2">\1:\2</a>', escaping.visible(text)))


@register.simple_block_tag(takes_context=True)
def live(context: template.Context, content: str, name: str, url: str = "") -> SafeString:
    """Mark a part of a page that keeps itself up to date: `{% live "id" %}...{% endlive %}`.

    The page, or else `url`, is fetched every few seconds, and this part is replaced if it differs.
    It is for what people read. A field that someone may be typing in belongs outside it.
    """
    return format_html(
        '<div id="{0}" class="live" data-version="{1}" hx-get="{2}" hx-select="#{0}" '
        'hx-trigger="every 3s" hx-swap="outerHTML">{3}</div>',
        name,
        version_of(_CSRF_TOKEN.sub("", content)),
        url or context["request"].get_full_path(),
        content,
    )
