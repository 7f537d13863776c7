"""Tools whose every run leaves a line in a file outside the database."""

import os
import time
from pathlib import Path

from toolhub import define_tool


def note(label):
    with Path(os.environ["SCRATCH"], "ledger").open("a") as ledger:
        ledger.write(f"{label}\n")


def is_released(label):
    return Path(os.environ["SCRATCH"], f"{label}.released").exists()


def hold(label):
    """Note a label, then wait until the test releases it."""
    note(label)
    while not is_released(label):
        time.sleep(0.02)


@define_tool
def change(label: str) -> str:
    """Note a label in the ledger, once a person has approved."""
    note(label)
    return f"noted {label}"


@define_tool(read_only=True)
def look(label: str) -> str:
    """Note a label in the ledger at once."""
    note(label)
    return f"saw {label}"
