from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.approvals.dashboard.reading import section, words
from toolhub import define_tool


class Card(BaseModel):
    kind: Literal["card"]
    number: str = Field(description="On the card.")


class Bank(BaseModel):
    kind: Literal["bank"]
    number: Annotated[str, Field(description="Of the account.")]


class Split(BaseModel):
    ways: list[Annotated[Card | Bank, Field(discriminator="kind")]] = Field(description="Each way.")


@define_tool
def pay(
    who: str = "x",
    note: Annotated[str, "For the statement."] = "y",
    way: Card | Bank | None = None,
    split: Split | None = None,
    days: Annotated[int, Field(description="Days to wait.")] | None = None,
    size: Annotated[int, Field(description="In cents.")]
    | Annotated[float, Field(description="In euros.")]
    | Annotated[str, Field(description="In words.")] = 0,
    tags: list[Annotated[str, Field(description="One tag.")]] | None = None,
    named: dict[str, Bank] | None = None,
) -> None:
    """Pay someone.

    Args:
        who: The payee.
    """


CARD, BANK = {"kind": "card", "number": "1"}, {"kind": "bank", "number": "2"}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({}, ['"x"The payee.', '"y"For the statement.', "nullDays to wait."]),
        ({"way": CARD}, ['"1"On the card.']),
        ({"way": BANK}, ['"2"Of the account.']),
        ({"split": {"ways": [BANK, CARD]}}, ["Each way.", '"1"On the card.', '"2"Of the account.']),
        ({"days": 3, "size": 5}, ["3Days to wait.", "5In cents."]),
        ({"size": 0.5}, ["0.5In euros."]),
        ({"size": "ten"}, ['"ten"In words.']),
        ({"tags": ["a", "b"]}, ['"a"One tag."b"']),
        ({"named": {"home": BANK}}, ['"2"Of the account.']),
    ],
)
def test_a_description_is_beside_its_value(hub, reviewer, arguments, shown):
    hub.offer(pay)
    page = reviewer.get(hub.submit("pay", arguments).get_absolute_url()).text
    fields = words(section(page, "arguments"))
    assert [text for text in shown if text not in fields] == []
