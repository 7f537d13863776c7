"""Checking what a tool returned and turning it into JSON."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from toolhub.tools import jsontext
from toolhub.tools.errors import MAX_FAULTS, DefinitionError, Fault, InvalidResult
from toolhub.tools.inputs import faults_of, schema_checker
from toolhub.tools.schemas import Schema
from toolhub.tools.typeschemas import TypeSchemas


class Output:
    """What a tool promises to return: a type, a JSON Schema, or `Any`."""

    def __init__(self, declared: Any) -> None:
        is_schema = isinstance(declared, dict)
        self._check = schema_checker(declared) if is_schema else None
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(Any if is_schema else declared)
            schema = declared if is_schema else self._schema_of_type()
        except PydanticUserError as error:
            cause = error.message.split(". Set ")[0]
            raise DefinitionError(
                f"its output, {declared!r}, cannot become JSON ({cause}); "
                "return a pydantic model, a dataclass or plain data"
            ) from None
        self.schema: Schema | None = schema or None

    def _schema_of_type(self) -> Schema:
        return self._adapter.json_schema(mode="serialization", schema_generator=TypeSchemas)

    def serialise(self, result: Any) -> Any:
        try:
            valid = self._adapter.validate_python(jsontext.storable(result))
            # An instance is not validated again, so a wrong field shows only as a warning here.
            value = _plain(
                self._adapter.dump_python(valid, mode="json", by_alias=True, warnings="error")
            )
        except ValidationError as error:
            raise _misfit(faults_of(error, result)) from None
        except Exception as error:
            if "PydanticSerializationUnexpectedValue" in str(error):  # That quotes the value.
                raise _misfit([Fault((), "a field holds a value of another type")]) from None
            cause = (
                "it contains itself, or nests too deeply"
                if isinstance(error, RecursionError)
                else str(error)
            )
            raise InvalidResult(
                f"the result cannot be serialised: {jsontext.storable(cause)}"
            ) from None
        if self._check and (faults := self._check(value)):
            raise _misfit(faults)
        return value


def _plain(value: Any) -> Any:
    """Storable JSON data, with null for numbers that are not finite."""
    escaped = jsontext.storable(value)
    return from_json(to_json(escaped, inf_nan_mode="null"))


def _misfit(faults: list[Fault]) -> InvalidResult:
    listed = "; ".join(map(str, faults[:MAX_FAULTS]))
    return InvalidResult(f"the result does not fit the tool's output: {listed}")


ANYTHING = Output(Any)
