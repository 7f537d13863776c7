"""Read a function's parameters: describe them in JSON Schema, and convert values to their types."""

import inspect
import json
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from toolhub_client._errors import InvalidArguments
from toolhub_client._guard import injected
from toolhub_client._guard.values import freeze, is_only_converted, is_same
from toolhub_client._replies import Json

_EMPTY = inspect.Parameter.empty
_HIDE_IT = "Name it in `hide`, or have the function take a value that a reviewer can read."


class _Schemas(GenerateJsonSchema):
    """Describes times and decimals with patterns, where pydantic would name a format.

    Toolhub checks formats, and would refuse a time without a zone, or a fraction of a second.
    A pattern still refuses a reviewer's typing mistake at once.
    """

    def default_schema(self, schema: Any) -> Json:
        """Admit the default of a field such as `note: str = None`, since it is sent too."""
        described = super().default_schema(schema)
        if described.get("default", "") is None and schema["schema"]["type"] != "nullable":
            return {"anyOf": [described, {"type": "null"}], "default": None}
        return described

    def decimal_schema(self, schema: Any) -> Json:
        text = {"type": "string", "pattern": r"^[+-]?(\d+\.?\d*|\.\d+)([Ee][+-]?\d+)?$"}
        return {"anyOf": [super().decimal_schema(schema)["anyOf"][0], text]}

    def timedelta_schema(self, schema: Any) -> Json:
        return {"type": "string", "pattern": r"^-?P"}

    def datetime_schema(self, schema: Any) -> Json:
        return {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d.*)?$"}

    def time_schema(self, schema: Any) -> Json:
        return {"type": "string", "pattern": r"^\d\d:\d\d"}


class Parameter:
    """A parameter that reviewers see."""

    def __init__(self, declared: inspect.Parameter, annotation: Any) -> None:
        self._is_untyped = annotation is Any
        if declared.kind is declared.VAR_POSITIONAL:
            annotation = tuple[annotation, ...]
        default = () if declared.kind is declared.VAR_POSITIONAL else declared.default
        self.field = field = (
            FieldInfo.from_annotation(annotation)
            if default is _EMPTY
            else FieldInfo.from_annotated_attribute(annotation, default)
        )
        notes = Field(description=field.description, discriminator=field.discriminator)
        kind: Any = Annotated[(field.annotation, *field.metadata, notes)]
        self.adapter: TypeAdapter[Any] = TypeAdapter(kind | None if field.default is None else kind)
        self.takes_secrets = '"writeOnly": true' in json.dumps(self.adapter.json_schema())
        self.json_default: Json = {}
        with suppress(TypeError, ValueError):  # It may have none, or one such as `object()` or inf.
            text = json.dumps(freeze(field.default, []), allow_nan=False)
            self.json_default = {"default": json.loads(text)}

    def default(self) -> Any:
        return self.field.get_default(call_default_factory=True, validated_data={})

    def checked(self, value: Any) -> Any:
        """Return a value that has the right type as it is, and convert one that has not."""
        with suppress(ValidationError):
            # Only the types are compared, as a framework may have applied the validators already.
            if _has_types_of(value, self.adapter.validate_python(value, strict=True)):
                return value
        # Pydantic would take `True` for the amount 1. Toolhub refuses it.
        return value if isinstance(value, bool) else self.adapter.validate_python(value)

    def from_json(self, approved: Any, original: Any) -> Any:
        adapter = self.adapter
        if self._is_untyped and type(original).__module__ != "builtins":
            with suppress(PydanticUserError):
                adapter = TypeAdapter(type(original))
        value = adapter.validate_json(json.dumps(approved))
        if not is_only_converted(value, approved):
            raise ValueError("converting or validating it would change what was approved")
        return value


class Parameters:
    """All of a function's parameters. Values are kept by name, with `**kwargs` among the rest."""

    def __init__(
        self, function: Callable[..., Any], hide: Collection[str], scope: Mapping[str, Any]
    ) -> None:
        """Raise `NameError` if an annotation names something that is not defined yet."""
        self._function, self._scope = function, scope
        self._signature = inspect.signature(function)
        self._shown: dict[str, Parameter] = {}
        self._extras: Parameter | None = None
        self.injected: dict[str, tuple[str, Any]] = {}
        self.hidden = {*hide, *{"self", "cls"}.intersection(list(self._signature.parameters)[:1])}
        for name, declared in self._signature.parameters.items():
            try:
                self._add(declared)
            except NameError:
                if name not in self.hidden:
                    raise
        self.schema = self._schema()

    def _add(self, declared: inspect.Parameter) -> None:
        name, annotation = declared.name, self._resolved(declared.annotation)
        if (adapter := injected.adapter_for(annotation)) is not None:
            self.injected[name] = adapter, annotation
            self.hidden.add(name)
        if name in self.hidden:
            return
        try:
            parameter = Parameter(declared, annotation)
        except PydanticUserError as error:
            if error.code == "class-not-fully-defined":
                raise NameError(f"the type of {name!r} uses a name that is not defined") from error
            cause = error.message if error.code == "typed-dict-version" else _HIDE_IT
            raise TypeError(f"{self._about(name)} has no form in JSON. {cause}") from error
        if declared.kind is declared.VAR_KEYWORD:
            self._extras = parameter
        else:
            self._shown[name] = parameter

    def _resolved(self, annotation: Any) -> Any:
        """Evaluate one annotation, so that a hidden one may name what only a type checker sees."""
        holder = SimpleNamespace(
            __annotations__={"it": Any if annotation is _EMPTY else annotation}
        )
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        return get_type_hints(holder, names, dict(self._scope), include_extras=True)["it"]

    def _about(self, name: str) -> str:
        return f"The parameter {name!r} of {self._function.__qualname__}"

    def _schema(self) -> Json:
        every = {**self._shown, **({"**": self._extras} if self._extras else {})}
        parts, definitions = TypeAdapter.json_schemas(
            [(name, "validation", one.adapter) for name, one in every.items()],
            schema_generator=_Schemas,
        )
        schemas = {name: schema for (name, _), schema in parts.items()}
        for name, one in self._shown.items():
            if not one.takes_secrets:
                schemas[name] |= one.json_default
        return {
            "type": "object",
            "additionalProperties": schemas.pop("**", False),
            "properties": schemas,
            "required": [name for name, one in self._shown.items() if one.field.is_required()],
            **definitions,
        }

    def bind(self, args: tuple[Any, ...], kwargs: Json) -> Json:
        """Return a call's values by name, with defaults, and converted to their annotated types."""
        given = self._signature.bind(*args, **kwargs).arguments
        values: Json = {}
        for name, declared in self._signature.parameters.items():
            if declared.kind is declared.VAR_KEYWORD and self._extras:
                extras = given.get(name, {})
                if taken := (extras.keys() - {name}) & self._signature.parameters.keys():
                    raise TypeError(f"{self._about(min(taken))} cannot also be a keyword.")
                values |= {key: self._checked(key, one) for key, one in extras.items()}
            elif name in given:
                is_default = given[name] is declared.default
                values[name] = given[name] if is_default else self._checked(name, given[name])
            elif name in self._shown:
                values[name] = self._default(name)
            elif declared.default is not _EMPTY:
                values[name] = declared.default
        return values

    def _parameter(self, name: str) -> Parameter | None:
        return None if name in self.hidden else self._shown.get(name, self._extras)

    def _checked(self, name: str, value: Any) -> Any:
        try:
            return parameter.checked(value) if (parameter := self._parameter(name)) else value
        except ValidationError as error:
            raise _invalid(name, error) from None

    def _default(self, name: str) -> Any:
        if (parameter := self._shown[name]).field.is_required():
            raise _invalid(name, ValueError("it is required"))
        is_field = isinstance(default := self._signature.parameters[name].default, FieldInfo)
        return parameter.default() if is_field or default is _EMPTY else default

    def to_json(self, values: Json, secrets: list[Any]) -> Json:
        """Return the arguments that Toolhub is sent, and add those that are secret to `secrets`."""
        arguments = {}
        for name, value in values.items():
            if parameter := self._parameter(name):
                if value is parameter.field.default and not parameter.json_default:
                    continue
                known = len(secrets)
                try:
                    arguments[name] = freeze(value, secrets)
                except (TypeError, RecursionError) as error:
                    raise TypeError(f"{self._about(name)}: {error}. {_HIDE_IT}") from None
                if len(secrets) > known and not parameter.takes_secrets:
                    advice = "Annotate it with SecretStr, or name it in `hide`."
                    raise TypeError(f"{self._about(name)} would show a secret. {advice}")
        return arguments

    def from_json(self, approved: Json, originals: Json) -> Json:
        """Return the values to run with. An original is kept only if it is still what was approved.

        It may not be, because a reviewer edited it or because the program changed it meanwhile.
        """
        values = {name: value for name, value in originals.items() if name in self.hidden}
        for name, value in approved.items():
            try:
                if not (parameter := self._parameter(name)):
                    raise ValueError("the function takes no such argument from a reviewer")
                if name in originals and is_same(originals[name], value):
                    values[name] = originals[name]
                else:
                    values[name] = parameter.from_json(value, originals.get(name))
            except (TypeError, ValueError) as error:
                raise _invalid(name, error) from None
        return values | {name: self._default(name) for name in self._shown.keys() - values.keys()}

    def unbind(self, values: Json, positional: int) -> tuple[list[Any], Json]:
        """Return the arguments that pass these values, the first `positional` of them by position.

        A decorator below the guard may look for an argument where the caller put it.
        """
        args, kwargs = [], dict(values)
        if any(one.kind is one.VAR_POSITIONAL for one in self._signature.parameters.values()):
            positional = len(self._signature.parameters)
        for place, (name, declared) in enumerate(self._signature.parameters.items()):
            is_by_position = declared.kind is declared.POSITIONAL_OR_KEYWORD and place < positional
            if is_by_position or declared.kind is declared.POSITIONAL_ONLY:
                args.append(kwargs.pop(name))
            elif declared.kind is declared.VAR_POSITIONAL:
                args.extend(kwargs.pop(name, ()))
            elif declared.kind is declared.VAR_KEYWORD and not self._extras:
                kwargs |= kwargs.pop(name, {})
        return args, kwargs

    def result_from_json(self, recorded: Any) -> Any:
        """Return a recorded result as the annotated type, or as it is if it does not fit that."""
        with suppress(NameError, PydanticUserError, ValidationError):
            adapter = TypeAdapter(self._resolved(self._signature.return_annotation))
            return adapter.validate_json(json.dumps(recorded))
        return recorded


def local_names(function: Callable[..., Any]) -> Json:
    """Return the names of the functions and classes in which a function is being defined.

    Its postponed annotations may use them, and Python does not keep them.
    """
    inner, names = inspect.unwrap(function), dict[str, Any]()
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        is_same_module = frame.f_globals is getattr(inner, "__globals__", None)
        if is_same_module and inner.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
    return names


def _has_types_of(value: Any, validated: Any) -> bool:
    """Return whether validating kept the types. Even strict mode makes a URL out of a string."""
    if not isinstance(value, type(validated)):
        return False
    if isinstance(value, dict):
        return all(map(_has_types_of, value.values(), validated.values()))
    return not isinstance(value, list | tuple) or all(map(_has_types_of, value, validated))


def _invalid(name: str, error: Exception) -> InvalidArguments:
    """Return an error like the server's, which names each fault and quotes no value."""
    faults = [{"path": name, "message": str(error)}]
    if isinstance(error, ValidationError):
        faults = [
            {"path": ".".join(map(str, (name, *one["loc"]))), "message": one["msg"]}
            for one in error.errors()[:20]
        ]
    listed = "; ".join(f"{one['path']}: {one['message']}" for one in faults)
    return InvalidArguments(f"The arguments are not valid: {listed}. Nothing was run.", 422, faults)
