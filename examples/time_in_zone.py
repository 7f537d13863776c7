"""The smallest kind of tool: its schema comes from its signature and its docstring."""

from datetime import datetime
from zoneinfo import ZoneInfo

from toolhub import define_tool


@define_tool(read_only=True, parallel_safe=True)
def time_in_zone(zone: ZoneInfo) -> datetime:
    """Give the current date and time in a time zone.

    Args:
        zone: An IANA name, such as Europe/Paris or UTC.
    """
    return datetime.now(zone)
