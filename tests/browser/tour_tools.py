"""Tools that between them bring a call into every state that has a page of its own."""

import os

from tests.browser.refund_tools import refund
from tests.browser.tools import ask_user_question, broken, change, look, slow
from toolhub import define_agent, define_tool

__all__ = ["ask_user_question", "broken", "change", "look", "refund", "slow", "vanish"]

support = define_agent("support", "openai-chat:scripted", tools=[change, look])


@define_tool(needs_approval=False)
def vanish(label: str) -> None:
    """End without a word."""
    os._exit(1)
