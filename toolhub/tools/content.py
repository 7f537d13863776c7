"""An MCP server's result, for a model that can be given only text."""

from typing import Any

from toolhub.tools import jsontext


def as_text(result: dict[str, Any]) -> str:
    """Binary data is named and left out: as base64 it would only fill the model's context."""
    parts = [_block_as_text(block) for block in result["content"]]
    structured = result.get("structuredContent")
    if structured is not None and all(block["type"] != "text" for block in result["content"]):
        parts.append(jsontext.dumps(structured))
    return "\n".join(parts)


def _block_as_text(block: dict[str, Any]) -> str:
    inner = block.get("resource", block)
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    details = [inner[key] for key in ("uri", "mimeType") if inner.get(key)]
    return f"[{', '.join([block['type'], *details])}]"
