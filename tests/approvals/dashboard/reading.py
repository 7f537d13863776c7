"""Reading a page as a person or its script would, and the changes that it made."""

import html
import re

from django.utils.html import strip_tags

from toolhub.audit.models import Event


def words(markup):
    return " ".join(html.unescape(strip_tags(markup)).split())


def section(markup, name):
    return re.search(rf'<section id="{name}".*?</section>', markup, re.DOTALL)[0]


def polled(markup, name):
    """The address that the element with this id polls."""
    return html.unescape(re.search(rf'id="{name}"[^>]* hx-get="([^"]+)"', markup)[1])


def secret_in(reply):
    found = re.search(r'id="secret"[^>]*>([^<]+)<', reply.text)
    return found and found[1]


def changes_by(name):
    """The kinds of the configuration's events that this person caused."""
    events = Event.objects.filter(chain="configuration", actor=f"person:{name}")
    return list(events.order_by("seq").values_list("kind", flat=True))
