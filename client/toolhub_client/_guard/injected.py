"""Recognise the arguments that an agent framework supplies itself, such as its run's context."""

from contextlib import suppress
from importlib import import_module
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from toolhub_client.adapters._remote_tools import Origin

# They are known by name, so that no framework is imported for a function that does not use it.
_ADAPTERS = {
    ("agents", "RunContextWrapper"): "",  # Its context has the id, and nothing else to find.
    ("langchain_core", "BaseCallbackManager"): "langchain",
    ("langchain_core", "InjectedToolArg"): "langchain",
    ("langchain_core", "RunnableConfig"): "langchain",
    ("langgraph", "ToolRuntime"): "langchain",
    ("pydantic_ai", "RunContext"): "pydantic_ai",
    ("workflows", "Context"): "llama_index",
}


def adapter_for(annotation: Any) -> str | None:
    """Return the adapter of the framework that supplies a parameter of this type, if one does."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return next(
            (one for one in map(adapter_for, get_args(annotation)) if one is not None), None
        )
    return next((_ADAPTERS[name] for name in _class_names(annotation) if name in _ADAPTERS), None)


def origin_of(adapter: str, annotation: Any, value: Any) -> Origin:
    """Return what an argument that a framework supplied says about the model's tool call."""
    is_id = any(
        ("langchain_core", "InjectedToolCallId") in _class_names(one)
        for one in get_args(annotation)
    )
    tool_call_id = value if is_id else getattr(value, "tool_call_id", None)
    origin = Origin(tool_call_id)
    if adapter and value is not None:
        with suppress(ImportError):  # LangChain's tools can be used without LangGraph.
            module = import_module(f"toolhub_client.adapters.{adapter}")
            origin = module.origin_of(value, tool_call_id)
    return origin


def _class_names(annotation: Any) -> list[tuple[str, str]]:
    kind = get_origin(annotation) or annotation
    classes = (kind if isinstance(kind, type) else type(kind)).__mro__
    return [(one.__module__.partition(".")[0], one.__name__) for one in classes]
