"""What there is to call while the API is fuzzed."""

from typing import Any

from toolhub import define_agent, define_tool


@define_tool(read_only=True)
def look(label: str = "", anything: Any = None) -> Any:
    """Give back what was sent."""
    return anything


@define_tool
def change(label: str = "", anything: Any = None) -> Any:
    """Give back what was sent, once a person has approved."""
    return anything


helper = define_agent("helper", "test", tools=[look])
