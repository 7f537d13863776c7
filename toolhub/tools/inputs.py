"""The three ways to describe a tool's input: a signature, a pydantic model, a JSON Schema."""

import inspect
import warnings
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import jsonschema_rs
from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from toolhub.tools import jsontext
from toolhub.tools.errors import DefinitionError, Fault, InvalidArguments
from toolhub.tools.schemas import Schema, alternatives, is_secret, types_of, walk


class ModelInput:
    """Arguments that become an instance of a pydantic model."""

    fills_defaults = True

    def __init__(self, model: type[BaseModel], descriptions: dict[str, str]) -> None:
        self.model = model
        try:
            self.schema = model.model_json_schema()
        except PydanticUserError as error:
            raise DefinitionError(
                f"its input has no JSON Schema; use types that JSON can carry ({error.message})"
            ) from None
        for part in walk(self.schema):
            if any(map(is_secret, alternatives(part, self.schema))):
                part.pop("default", None)
        _finish(self.schema, descriptions)

    def validate(self, data: dict[str, Any]) -> BaseModel:
        try:
            # As JSON, so that strict models still take dates and decimals as text.
            return self.model.model_validate_json(jsontext.dumps(data))
        except ValidationError as error:
            raise InvalidArguments(faults_of(error)) from None


class SchemaInput:
    """Arguments that stay a dict, checked against a JSON Schema."""

    fills_defaults = False

    def __init__(self, schema: Schema, descriptions: dict[str, str]) -> None:
        self._check = schema_checker(schema)
        self.schema: Schema = jsontext.loads(jsontext.dumps(schema))
        _finish(self.schema, descriptions)

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if faults := self._check(data):
            raise InvalidArguments(faults)
        copy: dict[str, Any] = jsontext.loads(jsontext.dumps(data))
        return copy


Input = ModelInput | SchemaInput


def faults_of(error: ValidationError) -> list[Fault]:
    return [Fault(one["loc"], one["msg"]) for one in error.errors(include_input=False)]


def schema_checker(schema: Schema) -> Callable[[Any], list[Fault]]:
    """Compile a JSON Schema that can refer only to itself."""
    try:
        validator = jsonschema_rs.validator_for(
            schema, validate_formats=True, retriever=_refuse_to_fetch, mask="the value"
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).splitlines()[0]
        raise DefinitionError(f"its JSON Schema is not valid: {cause}") from None

    def check(value: Any) -> list[Fault]:
        errors = validator.iter_errors(value)
        return [Fault(tuple(error.instance_path), error.message) for error in errors]

    return check


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError("references outside the schema are not followed; copy it into $defs")


def _finish(schema: Schema, descriptions: dict[str, str]) -> None:
    """Check that the root is one object, and add the docstring's words to its fields."""
    options = alternatives(schema, schema)
    is_union = len(options) > 1 and "properties" not in schema
    if is_union or "object" not in types_of(options[0]):
        raise DefinitionError(
            "its input must be one object with named fields; "
            "put a union, a list or a single value in a field of its own"
        )
    schema["type"] = "object"
    for name, part in schema.get("properties", {}).items():
        if name in descriptions and isinstance(part, dict):
            part.setdefault("description", descriptions[name])


def input_from_signature(
    name: str, parameters: list[inspect.Parameter], descriptions: dict[str, str]
) -> ModelInput:
    """A model with one field for each parameter."""
    fields: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.name.startswith("_") or parameter.name == "model_config":
            raise DefinitionError(f"pydantic reserves the name {parameter.name!r}; rename it")
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[parameter.name] = (annotation, default)
        if get_origin(annotation) is Annotated:
            texts = [note for note in get_args(annotation)[1:] if isinstance(note, str)]
            descriptions = {**descriptions, parameter.name: texts[0]} if texts else descriptions
    config = ConfigDict(extra="forbid", protected_namespaces=())
    try:
        with warnings.catch_warnings():
            # Parameters named `schema`, `json` or `copy` are fine.
            warnings.filterwarnings("ignore", message="Field name .* shadows an attribute")
            model = create_model(name, __config__=config, **fields)
    except PydanticUserError as error:
        cause = error.message.split(". Set ")[0]
        raise DefinitionError(f"give its parameters types that JSON can carry ({cause})") from None
    return ModelInput(model, descriptions)
