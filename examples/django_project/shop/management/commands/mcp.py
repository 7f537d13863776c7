"""`manage.py mcp`: this project's tools, as an MCP server on standard input and output."""

from typing import Annotated, Any

from django.core.management.base import BaseCommand
from django.db import connection, transaction
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from shop.models import Product

server = MCPServer("shop", log_level="WARNING")


class Stock(BaseModel):
    sku: str
    stock: int


# The SDK runs each on a thread, so each closes that thread's connection as a request would.
@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(sku: str) -> Stock:
    """Say how many of a product are in stock."""
    try:
        product = Product.objects.filter(sku=sku).first()
        return Stock(sku=sku, stock=product.stock if product else 0)
    finally:
        connection.close()


@server.tool()
def restock(sku: str, quantity: Annotated[int, Field(gt=0)]) -> Stock:
    """Add to a product's stock."""
    try:
        with transaction.atomic():
            product, _ = Product.objects.select_for_update().get_or_create(sku=sku)
            product.stock += quantity
            product.save()
        return Stock(sku=sku, stock=product.stock)
    finally:
        connection.close()


class Command(BaseCommand):
    help = "Serve the shop's tools over MCP."

    def handle(self, *args: Any, **options: Any) -> None:
        server.run()
