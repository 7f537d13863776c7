"""Searching SQLite. Set PRODUCTS_DATABASE to a file with a `products` table, or get demo data."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from toolhub import define_tool

DEMO_DATA = """
CREATE TABLE products (name TEXT, price_cents INTEGER);
INSERT INTO products VALUES ('Desk lamp', 2400), ('Floor lamp', 8900), ('100% wool rug', 12000);
"""


class Product(BaseModel):
    name: str
    price_cents: int


def connect() -> sqlite3.Connection:
    if path := os.environ.get("PRODUCTS_DATABASE"):
        return sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.executescript(DEMO_DATA)
    return database


@define_tool(read_only=True, parallel_safe=True, timeout=10)
def search_products(
    query: Annotated[str, "Text that the product's name contains."],
    max_price_cents: int | None = None,
    limit: Annotated[int, Field(ge=1, le=50)] = 10,
) -> list[Product]:
    """Find products by name, cheapest first."""
    with closing(connect()) as database:
        rows = database.execute(
            "SELECT name, price_cents FROM products"
            " WHERE instr(lower(name), lower(:query)) AND (:most IS NULL OR price_cents <= :most)"
            " ORDER BY price_cents LIMIT :limit",
            {"query": query, "most": max_price_cents, "limit": limit},
        )
        return [Product(name=name, price_cents=price) for name, price in rows]
