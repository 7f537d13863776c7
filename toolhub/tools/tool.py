"""A tool, and the definition of it that can be stored and compared."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from toolhub.tools import jsontext
from toolhub.tools.context import ToolContext
from toolhub.tools.inputs import Input
from toolhub.tools.outputs import Output
from toolhub.tools.schemas import Schema

Hook = Callable[..., Any]


@dataclass(frozen=True)
class Definition:
    """Everything about a tool but its code."""

    name: str
    description: str
    input_schema: Schema
    output_schema: Schema | None
    options: dict[str, Any]

    @property
    def asks_questions(self) -> bool:
        return bool(self.options.get("asks_questions"))

    @property
    def origin(self) -> dict[str, Any]:
        return dict(self.options.get("origin", {}))

    @cached_property
    def as_options(self) -> "Options":
        names = {option.name for option in dataclasses.fields(Options)}
        return Options(**{name: value for name, value in self.options.items() if name in names})

    @cached_property
    def behaviour(self) -> str:
        """Identifies what a call was judged against. A new description does not change it."""
        return _digest([self.name, self.input_schema, self.output_schema, self.options])

    @cached_property
    def digest(self) -> str:
        return _digest([self.behaviour, self.description])


def _digest(value: Any) -> str:
    return hashlib.sha256(jsontext.canonical(value).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `define_tool`, with their defaults. docs/tools.md explains each."""

    read_only: bool = False
    needs_approval: bool | Hook | None = None
    validate_input: Hook | None = None
    check_permissions: Hook | None = None
    requires_user_interaction: bool = False
    preview: Hook | None = None
    parallel_safe: bool | Hook = False
    idempotency_key: Hook | None = None
    replay: bool = True
    idempotent: bool = False
    timeout: float = 300.0
    interruptible: bool = True
    interim: str | None = None
    interim_after: float | None = None
    on_error: Hook | None = None
    queue: str = "default"
    max_concurrency: int | None = None

    def as_json(self) -> dict[str, Any]:
        """Only what differs from the default, so that adding an option changes no version."""
        chosen = {
            option.name: value
            for option in dataclasses.fields(self)
            if (value := getattr(self, option.name)) != option.default
        }
        return {name: "function" if callable(value) else value for name, value in chosen.items()}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Tool:
    """What `define_tool` gives. `fn` is the function as it was written."""

    name: str
    description: str
    fn: Callable[..., Any]
    input: Input
    output: Output
    options: Options
    invoke: Callable[[Any, ToolContext], Any]
    """Calls `fn` with the validated arguments and the context, as its signature wants them."""
    source: str
    """Where it was defined, as `file:line`."""
    bound: Mapping[str, Any] = field(default_factory=lambda: MappingProxyType({}))
    bound_from: tuple["Tool", ...] = ()
    asks_questions: bool = False
    """Whether it is `ask_user_question`, which a reviewer answers instead of approving."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """For a tool that runs elsewhere: its `kind`, and where its calls go. It holds no secret."""

    def bind(self, **values: Any) -> "Tool":
        """A new tool whose `ctx.bound` holds these values. No model or reviewer sees them."""
        bound = MappingProxyType({**self.bound, **values})
        return dataclasses.replace(self, bound=bound, bound_from=(*self.bound_from, self))

    @cached_property
    def definition(self) -> Definition:
        return Definition(
            self.name,
            self.description,
            self.input.schema,
            self.output.schema,
            self.options.as_json()
            | ({"asks_questions": True} if self.asks_questions else {})
            | ({"origin": dict(self.origin)} if self.origin else {}),
        )

    def __repr__(self) -> str:
        return f"<Tool {self.name} from {self.source}>"
